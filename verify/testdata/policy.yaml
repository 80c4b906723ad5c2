# The files in this folder come from one run of "rollcall dev" and "rollcall proof". Its evidence is SIMULATED.
version: 1
log:
  policy: log.policy
grace: 15s
logging_delay: 1s
allow_simulated: true
verifiers:
  - verifier-1.example+6d6e4d98+AdmjnCDX6sUpUj0ghtFKVMYIEuKjXmR5JuazUFxx8m3V
  - verifier-2.example+6190e5d0+Abc0UQVHIM9EuyNsWjyizHfPS3qMZ5gKYyV6iAcOi2YM
rulings:
  - verifier-1.example+6d6e4d98+AdmjnCDX6sUpUj0ghtFKVMYIEuKjXmR5JuazUFxx8m3V
services:
  - name: chat.example
    providers:
      - provider.example+26858d6d+AZV+avh1+2pixHMUtT7X6ewjl1bi6FRX98gJmbMxDFCD
    declarations:
      - b8289eba75874f6cd5f1e3759ad92d92e5f7f22f8b71c60d61ffcb6215592d22
    measurements:
      - release: local
        platform: simulated
        digest: 9f6cd71810298c1593698f10017c52c69fc669c77d79d17d2f8e6b3f53cb9548
