# What a verifier of this local system trusts. Its evidence is SIMULATED.
version: 1
log:
  url: log
  policy: log.policy
grace: 3s
logging_delay: 400ms
allow_simulated: true
verifiers:
  - verifier-1.example+68686c80+Af+Mz0wtcxlQs1EsPEd+2a4p4Z9bimAAOPriBkb3fYV9
  - verifier-2.example+4370bbe9+AVZpTboVSXy5JVkghoi1uTxUdeRAezf6JiXDIbAeAxHO
rulings:
  - verifier-1.example+68686c80+Af+Mz0wtcxlQs1EsPEd+2a4p4Z9bimAAOPriBkb3fYV9
services:
  - name: chat.example
    providers:
      - provider.example+e266d823+AY24SVCFNTPYAu/xlfJ2LBmHOD3JBTs7uAPDRyg65moV
    declarations: [f0d985ef04314b007c9e48d81b1a3b55bd1918c59039d4d4d299fbfb6abefcac]
    measurements:
      - release: local
        platform: simulated
        digest: 9f6cd71810298c1593698f10017c52c69fc669c77d79d17d2f8e6b3f53cb9548
