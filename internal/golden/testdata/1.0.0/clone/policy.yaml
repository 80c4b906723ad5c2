# What a verifier of this local system trusts. Its evidence is SIMULATED.
version: 1
log:
  url: log
  policy: log.policy
grace: 3s
logging_delay: 400ms
allow_simulated: true
verifiers:
  - verifier-1.example+a83bee9e+ASk3W9gAdUVCEBuEV80s3rvPEvF9hRWC213oUUvf2aFS
  - verifier-2.example+7897225a+AT/pCQyoziHlfmAL87Qm34TDjRK2+Qi1K+XGE4XTq3D8
rulings:
  - verifier-1.example+a83bee9e+ASk3W9gAdUVCEBuEV80s3rvPEvF9hRWC213oUUvf2aFS
services:
  - name: chat.example
    providers:
      - provider.example+331552a8+AfMe2mKXVvIOJRtxBUBNvALgROvhd9sXMisl4xnSJypi
    declarations: [2232735528fc7821fc268c7e76365fac7839940af4f2c26e9034917fa3cf69a9]
    measurements:
      - release: local
        platform: simulated
        digest: 9f6cd71810298c1593698f10017c52c69fc669c77d79d17d2f8e6b3f53cb9548
