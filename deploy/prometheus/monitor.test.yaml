# Each case lists every alert that fires, so it also shows that the others stay silent.
rule_files: [monitor.rules.yaml]
evaluation_interval: 30s

tests:
  - name: well, with a nonce that fails now and then
    interval: 30s
    input_series:
      - {series: 'up{job="rollcall-monitor"}', values: 1+0x80}
      - {series: 'rollcall_monitor_poll_timestamp_seconds', values: 0+30x80}
      - {series: 'rollcall_monitor_open_incidents{code="split-view"}', values: 0+0x80}
      - {series: 'rollcall_monitor_open_incidents{code="lost"}', values: 0+0x80}
      - {series: 'rollcall_monitor_open_incidents{code="stale-log"}', values: 0+0x80}
      - {series: 'rollcall_monitor_nonces_total{result="included"}', values: 0+1x80}
      - {series: 'rollcall_monitor_nonces_total{result="failed"}', values: 0+0x20 1+0x60}
      - {series: 'rollcall_monitor_waiting_alerts', values: 0+0x30 1+0x20 0+0x30}
    promql_expr_test:
      - expr: &firing count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples: []
      - expr: *firing
        eval_time: 40m
        exp_samples: []

  - name: down, after a restart that is too short to count
    interval: 30s
    input_series:
      - {series: 'up{job="rollcall-monitor"}', values: 1 0 1 1 0+0x30}
    promql_expr_test:
      - expr: *firing
        eval_time: 30s
        exp_samples: []
      - expr: *firing
        eval_time: 6m30s
        exp_samples: []
      - expr: *firing
        eval_time: 7m
        exp_samples:
          - {labels: '{alertname="RollcallMonitorDown"}', value: 1}

  - name: never scraped
    interval: 30s
    input_series:
      - {series: 'up{job="other"}', values: 1+0x30}
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="RollcallMonitorDown"}', value: 1}

  - name: polls stop
    interval: 30s
    input_series:
      - {series: 'up{job="rollcall-monitor"}', values: 1+0x80}
      - {series: 'rollcall_monitor_poll_timestamp_seconds', values: 60+0x80}
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples: []
      - expr: *firing
        eval_time: 17m
        exp_samples:
          - {labels: '{alertname="RollcallMonitorStalled"}', value: 1}

  - name: a fork
    interval: 30s
    input_series:
      - {series: 'up{job="rollcall-monitor"}', values: 1+0x80}
      - {series: 'rollcall_monitor_open_incidents{code="split-view"}', values: 0 0 1+0x10}
    promql_expr_test:
      - expr: *firing
        eval_time: 30s
        exp_samples: []
      - expr: *firing
        eval_time: 1m
        exp_samples:
          - {labels: '{alertname="RollcallProofFinding"}', value: 1}

  - name: a gap that is cured
    interval: 30s
    input_series:
      - {series: 'up{job="rollcall-monitor"}', values: 1+0x80}
      - {series: 'rollcall_monitor_open_incidents{code="gap"}', values: 0 1 1 0}
    promql_expr_test:
      - expr: *firing
        eval_time: 1m
        exp_samples:
          - {labels: '{alertname="RollcallRequestsUnaccounted"}', value: 1}
      - expr: *firing
        eval_time: 2m
        exp_samples: []

  - name: a code that these rules do not know
    interval: 30s
    input_series:
      - {series: 'up{job="rollcall-monitor"}', values: 1+0x80}
      - {series: 'rollcall_monitor_open_incidents{code="something-new"}', values: 0 1 1}
    promql_expr_test:
      - expr: *firing
        eval_time: 1m
        exp_samples:
          - {labels: '{alertname="RollcallObservation"}', value: 1}

  - name: every nonce fails
    interval: 30s
    input_series:
      - {series: 'up{job="rollcall-monitor"}', values: 1+0x80}
      - {series: 'rollcall_monitor_nonces_total{result="included"}', values: 4+0x80}
      - {series: 'rollcall_monitor_nonces_total{result="failed"}', values: 0+1x80}
    promql_expr_test:
      - expr: *firing
        eval_time: 3m
        exp_samples: []
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="RollcallMonitorNoncesFailing"}', value: 1}

  - name: the webhook is down
    interval: 30s
    input_series:
      - {series: 'up{job="rollcall-monitor"}', values: 1+0x80}
      - {series: 'rollcall_monitor_waiting_alerts', values: 0 1+0x80}
    promql_expr_test:
      - expr: *firing
        eval_time: 25m
        exp_samples: []
      - expr: *firing
        eval_time: 37m
        exp_samples:
          - {labels: '{alertname="RollcallMonitorWebhookStuck"}', value: 1}
