# The files in this folder come from one run of "rollcall dev" and "rollcall proof". Its evidence is SIMULATED.
version: 1
log:
  policy: log.policy
grace: 15s
logging_delay: 1s
allow_simulated: true
verifiers:
  - verifier-1.example+ca7877aa+AcicmrASUEQGk1/P3zrBh5JuR3EwThPwaBOelCB7/dyE
  - verifier-2.example+b4162ccd+AV+9Q9+k5MWU13VQWtDu7jAeu1TdrDtt5esa99jZKYfl
rulings:
  - verifier-1.example+ca7877aa+AcicmrASUEQGk1/P3zrBh5JuR3EwThPwaBOelCB7/dyE
services:
  - name: chat.example
    providers:
      - provider.example+2f03b734+AT8x5pD70K+Y3H+D8JxYHHIxvi/VIi/nrIKX4DARYqcL
    declarations:
      - e232e46fd97f7922e12e4e868660623a32571acca98f535a565c521210f3b8f2
    measurements:
      - release: local
        platform: simulated
        digest: 9f6cd71810298c1593698f10017c52c69fc669c77d79d17d2f8e6b3f53cb9548
