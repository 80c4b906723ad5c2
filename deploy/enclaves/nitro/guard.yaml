# For /etc/rollcall/relay on the host. Its ports match the routes in flags.env.
version: 1
service: chat.example
log_policy: log.policy
enrolment_key: enrolment.key
declaration: guard.declaration
model: {name: your-model}
safeguards:
  - name: weapons
    type: rules
    deny: ['(?i)\bnerve agent\b']
spool: /var/lib/rollcall-relay/spool

tee: nitro
listen: vsock:8000
tls: {names: chat.example}
admin: vsock:9000
ingest: vsock:3:8001
upstream: http://model.internal:8000
upstream_via: vsock:3:8002
