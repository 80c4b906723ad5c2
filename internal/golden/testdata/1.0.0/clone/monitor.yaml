version: 1
dir: monitor
listen: 127.0.0.1:0
logs:
  - {policy: policy.yaml, name: clone, poll: 100ms}
