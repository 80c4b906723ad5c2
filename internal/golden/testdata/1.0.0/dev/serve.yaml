version: 1
dir: .
key: keys/log.key
log_policy: log.policy
http: 127.0.0.1:0
grpc: 127.0.0.1:0
services:
  - name: chat.example
    providers: [provider.example+2fb29c94+AXA7KvOfWnOqFyCW3KBhfurMHUI4bB5QwLWfKwkwi/fk]
verifiers: [verifier-1.example+799cdb11+ATBIfXk6nS9B1RqYIt2W6sbrqcF00NBLr/Jrg1KLgKBz]
