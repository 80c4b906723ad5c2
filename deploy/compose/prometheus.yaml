global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [../prometheus/*.rules.yaml]

# The rules know these three names.
scrape_configs:
  - job_name: rollcall-log
    static_configs: [{targets: ["log:8082"]}]
  - job_name: rollcall-guard
    static_configs: [{targets: ["guard:9000"]}]
  - job_name: rollcall-monitor
    static_configs: [{targets: ["monitor:8070"]}]
