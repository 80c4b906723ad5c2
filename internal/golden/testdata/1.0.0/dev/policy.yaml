# What a verifier of this local system trusts. Its evidence is SIMULATED.
# Each start updates the two addresses, and keeps your other changes.
version: 1
log:
  url: http://127.0.0.1:45327
  ingest: 127.0.0.1:36037
  mirror: log # read when the URL cannot be reached
  policy: log.policy
grace: 15s
logging_delay: 1s
allow_simulated: true
verifiers:
  - verifier-1.example+799cdb11+ATBIfXk6nS9B1RqYIt2W6sbrqcF00NBLr/Jrg1KLgKBz
  - verifier-2.example+c1734b2d+AYck6BZ2rhw4750vv9PP+bIEf8gO9dVxzr9tReUzDKu9
rulings:
  - verifier-1.example+799cdb11+ATBIfXk6nS9B1RqYIt2W6sbrqcF00NBLr/Jrg1KLgKBz
services:
  - name: chat.example
    providers:
      - provider.example+2fb29c94+AXA7KvOfWnOqFyCW3KBhfurMHUI4bB5QwLWfKwkwi/fk
    declarations: any
    measurements:
      - release: local
        platform: simulated
        digest: 9f6cd71810298c1593698f10017c52c69fc669c77d79d17d2f8e6b3f53cb9548
      - release: program
        platform: simulated
        digest: a1764e436248d0f5b33262e7e2e58b77019ac1af26beb9d595d4b0e8c91d2bf1
