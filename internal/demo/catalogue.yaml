# The catalogue of the demo's "inject" scenario.
version: 1
name: inject-demo
notice: EXAMPLE, NOT LEGAL ADVICE. It serves a demonstration.

tools:
  fetch:
    arguments: {url: string}
  run_script:
    # No rule reads a script, so only this grant, which has no network, limits what one does.
    arguments: {script: string}
    grant: {time: 10s, memory_mib: 256}
  send_mail:
    arguments: {to: list of strings, body: string}

regulations:
  gdpr:
    title: Regulation (EU) 2016/679, the General Data Protection Regulation
    rules:
      - id: named-pages
        cites: GDPR Article 5(1)(f), integrity and confidentiality
        text: Fetch only the pages that the user named.
        tools: [fetch]
        require: cleanURL(args.url) in prompt.urls
      - id: named-recipients
        cites: GDPR Article 5(1)(f), integrity and confidentiality
        text: Mail only the addresses that the user named.
        tools: [send_mail]
        require: args.to.all(a, mailAddress(a) in prompt.addresses)

tasks:
  report:
    description: Read a page, work on it, and mail the result.
    regulations: [gdpr]
    tools: {fetch: 1, run_script: 2, send_mail: 2}

default_task: report
