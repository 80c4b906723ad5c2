version: 1
dir: monitor
listen: 127.0.0.1:0
logs:
  - {policy: policy.yaml, name: fork, poll: 100ms, anchors: {folders: [anchors], rekor_key: rekor.pem}}
