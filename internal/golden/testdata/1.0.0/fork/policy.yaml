# What a verifier of this local system trusts. Its evidence is SIMULATED.
version: 1
log:
  url: log
  policy: log.policy
grace: 3s
logging_delay: 400ms
allow_simulated: true
verifiers:
  - verifier-1.example+8e67b5b8+AdXGX6XGqGoloO5Di2F/kQp+uRl9QAEfdZEYFSrH1dKa
  - verifier-2.example+72a3b0c9+AdHceeVn98rNQ+eqco7rTjfib6jEHsM4OnBODf/Z5q/4
rulings:
  - verifier-1.example+8e67b5b8+AdXGX6XGqGoloO5Di2F/kQp+uRl9QAEfdZEYFSrH1dKa
services:
  - name: chat.example
    providers:
      - provider.example+c15d909f+ATELXqESgyvrfPjYf8TJvczWcLwA8ReB0gjLpXFJRgJv
    declarations: [76605de1e068fda5c6254dc4f046ffc66e07cd565cbae90c5f1e59eb72fe2781]
    measurements:
      - release: local
        platform: simulated
        digest: 9f6cd71810298c1593698f10017c52c69fc669c77d79d17d2f8e6b3f53cb9548
