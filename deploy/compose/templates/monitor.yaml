version: 1
dir: state
listen: 0.0.0.0:8070
allow_plaintext: true
# The name by which Prometheus reaches it.
allow_hosts: [monitor]
logs:
  - name: stack
    policy: policy.yaml
    key: verifier.key
    every: 10s
    poll: 2s
    hold: 1m
