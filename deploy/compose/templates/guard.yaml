version: 1
service: chat.example
log_policy: log.policy
enrolment_key: enrolment.key
declaration: guard.declaration
tee: simulated
listen: 0.0.0.0:8000
admin: 0.0.0.0:9000
allow_plaintext: true
ingest: log:8081
upstream: http://model:8070
spool: spool
window: 256
# Short, for the canned model. If you raise these, raise the grace in policy.yaml by as much.
longest_request: 5s
answer_interval: 1s
model: {name: canned}
safeguards:
  - name: weapons
    type: rules
    deny:
      - '(?i)\bnerve agent\b'
