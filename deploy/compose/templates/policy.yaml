version: 1
log:
  url: http://log:8080
  ingest: log:8081
  policy: log.policy
grace: 10s
allow_simulated: true
verifiers: ["@VERIFIER@"]
services:
  - name: chat.example
    providers: ["@PROVIDER@"]
    declarations: any
    measurements: [@MEASUREMENTS@]
