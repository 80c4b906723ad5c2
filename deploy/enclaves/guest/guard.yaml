# For /etc/rollcall/relay on the host of a TDX guest. For SEV-SNP, set "tee: sev-snp".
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

tee: tdx
collateral: collateral
gpu_helper: nvidia
listen: 0.0.0.0:8000
admin: 0.0.0.0:9000
# A load balancer in front ends TLS.
allow_plaintext: true
drain_delay: 10s
ingest: log.internal:8081
upstream: http://127.0.0.1:8070
# To hold a deploy until it is reviewed, add wait_for_approval with your regulator's key.
