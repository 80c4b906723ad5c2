# Each case lists every alert that fires, so it also shows that the others stay silent.
rule_files: [guard.rules.yaml]
evaluation_interval: 30s

tests:
  - name: busy and well
    interval: 30s
    input_series:
      - {series: 'up{job="rollcall-guard"}', values: 1+0x80}
      - {series: 'rollcall_guard_ready', values: 1+0x80}
      - {series: 'rollcall_guard_log_connected', values: 1+0x80}
      - {series: 'rollcall_guard_window_size', values: 100+0x80}
      - {series: 'rollcall_guard_window_in_use', values: 80+0x80}
      - {series: 'rollcall_guard_refusals_total{reason="window_full"}', values: 7+0x80}
      - {series: 'rollcall_guard_refusals_total{reason="draining"}', values: 0+1x80}
      - {series: 'rollcall_guard_logging_delay_seconds_bucket{le="1"}', values: 0+99x80}
      - {series: 'rollcall_guard_logging_delay_seconds_bucket{le="5"}', values: 0+100x80}
      - {series: 'rollcall_guard_logging_delay_seconds_bucket{le="+Inf"}', values: 0+100x80}
      - {series: 'rollcall_guard_records_total{outcome="served"}', values: 0+60x80}
      - {series: 'rollcall_guard_records_total{outcome="blocked"}', values: 0+39x80}
      - {series: 'rollcall_guard_records_total{outcome="failed"}', values: 0+1x80}
      - {series: 'rollcall_guard_unspooled_batches', values: 0+0x38 1 0+0x40}
      - {series: 'rollcall_guard_spool_errors_total', values: 0+0x80}
      - {series: 'rollcall_guard_tls_certificate_expiry_timestamp_seconds', values: 700000+0x80}
      - {series: 'rollcall_guard_declaration_expiry_timestamp_seconds', values: 700000+0x80}
      - {series: 'rollcall_guard_collateral_expiry_timestamp_seconds', values: 700000+0x80}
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
      - {series: 'up{job="rollcall-guard"}', values: 1 0 1 1 0+0x30}
    promql_expr_test:
      - expr: *firing
        eval_time: 30s
        exp_samples: []
      - expr: *firing
        eval_time: 3m30s
        exp_samples: []
      - expr: *firing
        eval_time: 4m
        exp_samples:
          - {labels: '{alertname="RollcallGuardDown"}', value: 1}

  - name: never scraped
    interval: 30s
    input_series:
      - {series: 'up{job="other"}', values: 1+0x30}
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="RollcallGuardDown"}', value: 1}

  - name: a log outage, as it unfolds and ends
    interval: 30s
    input_series:
      - {series: 'up{job="rollcall-guard"}', values: 1+0x80}
      - {series: 'rollcall_guard_log_connected', values: 0+0x29 1+0x50}
      - {series: 'rollcall_guard_window_size', values: 100+0x80}
      - {series: 'rollcall_guard_window_in_use', values: 0+5x20 100+0x8 0+0x50}
      - {series: 'rollcall_guard_ready', values: 1+0x19 0+0x9 1+0x50}
      - {series: 'rollcall_guard_refusals_total{reason="window_full"}', values: 0+0x20 5+5x8 45+0x50}
    promql_expr_test:
      - expr: *firing
        eval_time: 30s
        exp_samples: []
      - expr: *firing
        eval_time: 2m
        exp_samples:
          - {labels: '{alertname="RollcallGuardLogUnreachable"}', value: 1}
      - expr: *firing
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="RollcallGuardLogUnreachable"}', value: 1}
          - {labels: '{alertname="RollcallGuardWindowFilling"}', value: 1}
      - expr: *firing
        eval_time: 11m
        exp_samples:
          - {labels: '{alertname="RollcallGuardLogUnreachable"}', value: 1}
          - {labels: '{alertname="RollcallGuardWindowFilling"}', value: 1}
          - {labels: '{alertname="RollcallGuardRefusingRequests"}', value: 1}
      - expr: *firing
        eval_time: 21m
        exp_samples: []

  - name: never enrolled
    interval: 30s
    input_series:
      - {series: 'up{job="rollcall-guard"}', values: 1+0x80}
      - {series: 'rollcall_guard_ready', values: 0+0x80}
    promql_expr_test:
      - expr: *firing
        eval_time: 4m
        exp_samples: []
      - expr: *firing
        eval_time: 5m
        exp_samples:
          - {labels: '{alertname="RollcallGuardNotReady"}', value: 1}

  - name: a slow log
    interval: 30s
    input_series:
      - {series: 'up{job="rollcall-guard"}', values: 1+0x80}
      - {series: 'rollcall_guard_logging_delay_seconds_bucket{le="1"}', values: 0+50x80}
      - {series: 'rollcall_guard_logging_delay_seconds_bucket{le="5"}', values: 0+100x80}
      - {series: 'rollcall_guard_logging_delay_seconds_bucket{le="+Inf"}', values: 0+100x80}
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples: []
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="RollcallGuardLoggingSlow"}', value: 1}

  - name: a failing model
    interval: 30s
    input_series:
      - {series: 'up{job="rollcall-guard"}', values: 1+0x80}
      - {series: 'rollcall_guard_records_total{outcome="served"}', values: 0+90x80}
      - {series: 'rollcall_guard_records_total{outcome="failed"}', values: 0+10x80}
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples: []
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="RollcallGuardRequestsFailing"}', value: 1}

  - name: a spool that hangs
    interval: 30s
    input_series:
      - {series: 'up{job="rollcall-guard"}', values: 1+0x80}
      - {series: 'rollcall_guard_unspooled_batches', values: 0 2+0x80}
    promql_expr_test:
      - expr: *firing
        eval_time: 1m
        exp_samples: []
      - expr: *firing
        eval_time: 5m
        exp_samples:
          - {labels: '{alertname="RollcallGuardSpoolStuck"}', value: 1}

  - name: a full spool, while the log takes every batch
    interval: 30s
    input_series:
      - {series: 'up{job="rollcall-guard"}', values: 1+0x80}
      - {series: 'rollcall_guard_unspooled_batches', values: 0+0x80}
      - {series: 'rollcall_guard_spool_errors_total', values: 0+9x80}
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples:
          - {labels: '{alertname="RollcallGuardSpoolStuck"}', value: 1}

  - name: a certificate near its end
    interval: 30s
    input_series:
      - {series: 'up{job="rollcall-guard"}', values: 1+0x80}
      - {series: 'rollcall_guard_tls_certificate_expiry_timestamp_seconds', values: 605400+0x80}
    promql_expr_test:
      - expr: *firing
        eval_time: 15m
        exp_samples: []
      - expr: *firing
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="RollcallGuardCertificateExpiring"}', value: 1}

  - name: a declaration and collateral near their ends
    interval: 30s
    input_series:
      - {series: 'up{job="rollcall-guard"}', values: 1+0x80}
      - {series: 'rollcall_guard_declaration_expiry_timestamp_seconds', values: 605400+0x80}
      - {series: 'rollcall_guard_collateral_expiry_timestamp_seconds', values: 605400+0x80}
    promql_expr_test:
      - expr: *firing
        eval_time: 15m
        exp_samples: []
      - expr: *firing
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="RollcallGuardCollateralExpiring"}', value: 1}
          - {labels: '{alertname="RollcallGuardDeclarationExpiring"}', value: 1}
