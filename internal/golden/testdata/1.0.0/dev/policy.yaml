# What a verifier of this local system trusts. Its evidence is SIMULATED.
# Each start updates the two addresses, and keeps your other changes.
version: 1
log:
  url: http://127.0.0.1:44761
  ingest: 127.0.0.1:36301
  mirror: log # read when the URL cannot be reached
  policy: log.policy
grace: 15s
logging_delay: 1s
allow_simulated: true
verifiers:
  - verifier-1.example+7006117c+AXIlfulu3pkHWNZMYvxU7he8jNuOOwg7SXzsYXXWVrgn
  - verifier-2.example+29690f09+AWrPwWXdbDpyrK+k6TLn5ftJ03wBQELcxjbBxy5zqXlB
rulings:
  - verifier-1.example+7006117c+AXIlfulu3pkHWNZMYvxU7he8jNuOOwg7SXzsYXXWVrgn
services:
  - name: chat.example
    providers:
      - provider.example+0cb2460e+ARrzXJklhBrmBbD6B3Uwm6UBuBDMN85XZNpNzaeL2dnA
    declarations: any
    measurements:
      - release: local
        platform: simulated
        digest: 9f6cd71810298c1593698f10017c52c69fc669c77d79d17d2f8e6b3f53cb9548
      - release: program
        platform: simulated
        digest: 4a75bd1ae55a97d422105d80b30cc3e9636c08591ee5f7397eae5b3b7343c83b
