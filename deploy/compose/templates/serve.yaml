version: 1
dir: data
key: log.key
log_policy: log.policy
http: 0.0.0.0:8080
grpc: 0.0.0.0:8081
admin: 0.0.0.0:8082
# The stack's network is private, and its ports are published on loopback alone.
allow_plaintext: true
services:
  - name: chat.example
    providers: ["@PROVIDER@"]
verifiers: ["@VERIFIER@"]
