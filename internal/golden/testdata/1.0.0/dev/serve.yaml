version: 1
dir: .
key: keys/log.key
log_policy: log.policy
http: 127.0.0.1:0
grpc: 127.0.0.1:0
services:
  - name: chat.example
    providers: [provider.example+0cb2460e+ARrzXJklhBrmBbD6B3Uwm6UBuBDMN85XZNpNzaeL2dnA]
verifiers: [verifier-1.example+7006117c+AXIlfulu3pkHWNZMYvxU7he8jNuOOwg7SXzsYXXWVrgn]
