# A whole system on one machine, to try things on. Its evidence is SIMULATED, and one party holds every key.
name: rollcall

x-confined: &confined
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped

x-rollcall: &rollcall
  <<: *confined
  build: {context: ../.., dockerfile: deploy/Dockerfile, target: rollcall}

x-witness: &witness
  <<: *rollcall
  command: [witness, --key, witness.key, --logs, log.policy, --dir, state, --listen, "0.0.0.0:8090", --allow-plaintext]
  depends_on:
    setup: {condition: service_completed_successfully}

# Compose stops these in the reverse order of depends_on, so the guard drains while the log and its witnesses still run.
services:
  setup:
    <<: *confined
    build: {context: ../.., dockerfile: deploy/Dockerfile, target: setup}
    restart: "no"
    network_mode: none
    working_dir: /stack
    volumes:
      - log:/stack/log
      - witness-1:/stack/witness-1
      - witness-2:/stack/witness-2
      - witness-3:/stack/witness-3
      - provider:/stack/provider
      - guard:/stack/guard
      - monitor:/stack/monitor

  witness-1:
    <<: *witness
    working_dir: /stack/witness-1
    volumes: ["witness-1:/stack/witness-1"]

  witness-2:
    <<: *witness
    working_dir: /stack/witness-2
    volumes: ["witness-2:/stack/witness-2"]

  witness-3:
    <<: *witness
    working_dir: /stack/witness-3
    volumes: ["witness-3:/stack/witness-3"]

  log:
    <<: *rollcall
    command: [serve, --config, serve.yaml]
    working_dir: /stack/log
    volumes: ["log:/stack/log"]
    ports: ["127.0.0.1:8080:8080", "127.0.0.1:8081:8081"]
    depends_on: [witness-1, witness-2, witness-3]

  model:
    <<: *rollcall
    command: [canned-model, --listen, "0.0.0.0:8070", --allow-plaintext]

  # Each "up" declares again, which takes in changed rules and renews the 90 days.
  declare:
    <<: *rollcall
    restart: "no"
    command: [declare, --config, guard.yaml, --key, /stack/provider/provider.key, --timeout, 2m]
    working_dir: /stack/guard
    volumes: ["guard:/stack/guard", "provider:/stack/provider:ro"]
    depends_on: [log]

  guard:
    <<: *confined
    build: {context: ../.., dockerfile: deploy/Dockerfile, target: guard}
    command: [--config, guard.yaml]
    working_dir: /stack/guard
    volumes: ["guard:/stack/guard"]
    ports: ["127.0.0.1:8000:8000"]
    # Above the guard's drain. A guard that is killed is lost.
    stop_grace_period: 45s
    depends_on:
      declare: {condition: service_completed_successfully}
      log: {condition: service_started}
      model: {condition: service_started}

  monitor:
    <<: *rollcall
    command: [monitor, --config, monitor.yaml]
    working_dir: /stack/monitor
    volumes: ["monitor:/stack/monitor"]
    ports: ["127.0.0.1:8070:8070"]
    depends_on: [log]

  prometheus:
    <<: *confined
    image: prom/prometheus:v3.5.0
    volumes:
      - ./prometheus.yaml:/etc/rollcall/compose/prometheus.yaml:ro
      - ../prometheus:/etc/rollcall/prometheus:ro
      - prometheus:/prometheus
    command: [--config.file=/etc/rollcall/compose/prometheus.yaml, --storage.tsdb.path=/prometheus, "--web.listen-address=0.0.0.0:9090"]
    ports: ["127.0.0.1:9090:9090"]

volumes:
  log:
  witness-1:
  witness-2:
  witness-3:
  provider:
  guard:
  monitor:
  prometheus:
