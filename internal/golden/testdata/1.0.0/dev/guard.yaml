agent:
    catalogue: ../catalogue.yaml
    tools:
        fetch:
            description: A stand-in, which does nothing.
            url: http://127.0.0.1:44559
        find_customer:
            description: A stand-in, which does nothing.
            url: http://127.0.0.1:44559
        read_file:
            description: A stand-in, which does nothing.
            url: http://127.0.0.1:44559
        record_decision:
            description: A stand-in, which does nothing.
            url: http://127.0.0.1:44559
        send_mail:
            description: A stand-in, which does nothing.
            url: http://127.0.0.1:44559
        write_file:
            description: A stand-in, which does nothing.
            url: http://127.0.0.1:44559
answer_interval: 250ms
declaration: guard.declaration
drain: 2s
enrolment_key: keys/enrolment.key
ingest: 127.0.0.1:36301
log_policy: log.policy
longest_request: 12s
model:
    aliases: '*'
    name: upstream
safeguards:
    - action: block
      deny:
        - (?i)\bnerve agent recipe\b
      name: deny-rules
      type: rules
service: chat.example
strict: false
tee: simulated
upstream: http://127.0.0.1:45655
version: 1
window: 256
listen: 127.0.0.1:0
spool: ../spool
hide_configuration: true
