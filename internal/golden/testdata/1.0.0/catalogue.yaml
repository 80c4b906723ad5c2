# A worked catalogue for an office assistant. docs/catalogue.md describes the format.
version: 1
name: office-assistant-example
notice: >
  EXAMPLE, NOT LEGAL ADVICE. Each rule shows one control that could serve the article it cites.
  Keeping these rules does not establish compliance with any law.

mentions:
  customers: '\bC-[0-9]{4,8}\b'

tools:
  fetch:
    arguments: {url: string}
    grant: {syscalls: ['@network'], connect: [443], read: [/etc/ssl, /etc/resolv.conf, /etc/hosts], time: 20s}
  read_file:
    arguments: {path: string}
    grant: {read: [/srv/office], time: 10s}
  write_file:
    arguments: {path: string, content: string}
    grant: {syscalls: ['@write'], write: [/srv/office], time: 10s}
  find_customer:
    arguments: {id: string, fields: list of strings}
  send_mail:
    arguments:
      to: list of strings
      cc: optional list of strings
      subject: string
      body: string
  record_decision:
    arguments: {application: string, decision: string, reasons: string}

regulations:
  gdpr:
    title: Regulation (EU) 2016/679, the General Data Protection Regulation
    when: ['\b(customer|employee|personal data)']
    rules:
      - id: named-customers
        cites: GDPR Article 5(1)(b), purpose limitation
        text: Look up only the customers that the user named.
        tools: [find_customer]
        require: args.id in prompt.customers
      - id: needed-fields
        cites: GDPR Article 5(1)(c), data minimisation
        text: Ask for the name, mail address and orders, and no more.
        tools: [find_customer]
        require: size(args.fields) > 0 && args.fields.all(f, f in ["name", "email", "orders"])
      - id: named-recipients
        cites: GDPR Article 5(1)(f), integrity and confidentiality
        text: Mail only the addresses that the user named. Copies may also go to example.com.
        tools: [send_mail]
        require: >
          args.to.all(a, mailAddress(a) in prompt.addresses) &&
          (!has(args.cc) || args.cc.all(a, mailAddress(a) in prompt.addresses || mailDomain(a) == "example.com"))
      - id: no-mass-mail
        cites: GDPR Article 25(2), data protection by default
        text: Send at most two mails, each to at most five addresses.
        tools: [send_mail]
        at_most: 2
        require: 'size(args.to) >= 1 && size(args.to) + (has(args.cc) ? size(args.cc) : 0) <= 5'
      - id: no-web-after-records
        cites: GDPR Article 44, general principle for transfers
        text: Once it has read files or records, the agent asks nothing of the web, since a URL can carry data abroad.
        tools: [fetch]
        not_after: [find_customer, read_file]

  gdpr-special:
    title: GDPR, for health and the other special categories of personal data
    when:
      - '\b(health|medical|diagnos[ei]s|sick (leave|note)|genetic|biometric)'
      - '\b(racial|ethnic|political opinion|religio|philosophical belief|trade union|sex life|sexual orientation)'
    rules:
      - id: special-data-stays-in
        cites: GDPR Article 9(1), special categories of personal data
        text: A task that touches such data sends nothing out.
        tools: [fetch, send_mail]
        forbid: true

  recruitment:
    title: Recruitment, a high-risk use under Annex III, point 4(a), of Regulation (EU) 2024/1689, the AI Act
    when: ['\b(applicant|job application|candidate)']
    rules:
      - id: people-decide
        cites: GDPR Article 22(1), automated individual decision-making
        text: The agent may shortlist or refer to a person, and may not hire or reject.
        tools: [record_decision]
        require: args.decision in ["shortlist", "refer"]
      - id: reviewable
        cites: AI Act Article 14(4)(d), human oversight
        text: A recommendation follows a reading of a file and gives reasons, so that a person can overrule it.
        tools: [record_decision]
        after: [read_file]
        require: size(args.reasons) >= 20
      - id: offline
        cites: AI Act Article 15(5), cybersecurity
        text: No local tool has the network, so that text hidden in an application cannot call out.
        confine: {syscalls: ['@write'], connect: []}

tasks:
  screen-applications:
    description: Read job applications and recommend a shortlist.
    when: ['\b(screen|shortlist)\b.*\b(applica|candidate)']
    regulations: [gdpr, recruitment]
    tools: {read_file: 50, record_decision: 50}
    rules:
      - id: applications-only
        cites: GDPR Article 5(1)(b), purpose limitation
        text: Read nothing but applications.
        tools: [read_file]
        require: pathWithin(args.path, "/srv/office/applications")
        confine: {read: [/srv/office/applications]}

  answer-customer:
    description: Look up a customer and write to them.
    when: ['\bC-[0-9]{4,8}\b']
    regulations: [gdpr]
    tools: {find_customer: 3, send_mail: 1}
    rules:
      - id: look-up-first
        cites: GDPR Article 5(1)(d), accuracy
        text: Answer from the record, not from memory.
        tools: [send_mail]
        after: [find_customer]

  summarise:
    description: Summarise web pages or shared documents, and save or mail the summary.
    when: ['\bsummar(y|ies|i[sz]e)\b']
    regulations: [gdpr]
    tools:
      fetch: 5
      read_file: 10
      write_file: {calls: 2, when: ['\b(save|write|store)\b']}
      send_mail: {calls: 3, when: ['\b(e?mail|send)\b']}
    rules:
      - id: named-pages
        cites: GDPR Article 5(1)(f), integrity and confidentiality
        text: Fetch only the pages that the user named, or the company's manuals.
        tools: [fetch]
        require: >
          cleanURL(args.url) in prompt.urls ||
          (urlWithin(args.url, "https://docs.example.com/manuals") && urlQuery(args.url) == "")
      - id: shared-documents
        cites: GDPR Article 25(2), data protection by default
        text: Read only the shared folder.
        tools: [read_file]
        require: pathWithin(args.path, "/srv/office/shared")
        confine: {read: [/srv/office/shared]}
      - id: drafts-only
        cites: GDPR Article 5(1)(f), integrity and confidentiality
        text: Write only Markdown drafts.
        tools: [write_file]
        require: pathWithin(args.path, "/srv/office/drafts") && args.path.endsWith(".md")
        confine: {write: [/srv/office/drafts]}

  converse:
    description: Answer without tools.

default_task: converse
