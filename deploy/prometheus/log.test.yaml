# Each case lists every alert that fires, so it also shows that the others stay silent.
rule_files: [log.rules.yaml]
evaluation_interval: 30s

tests:
  - name: busy and well, with a witness that is sometimes late
    interval: 30s
    input_series:
      - {series: 'up{job="rollcall-log"}', values: 1+0x80}
      - {series: 'rollcall_log_ready', values: 1+0x80}
      - {series: 'rollcall_log_stored_entries', values: 5+100x80}
      - {series: 'rollcall_log_checkpoint_entries', values: 0+100x80}
      - {series: 'rollcall_log_checkpoint_timestamp_seconds', values: 1+30x80}
      - {series: 'rollcall_log_witness_cosigned{witness="a"}', values: 1+0x30 0+0x9 1+0x40}
      - {series: 'rollcall_log_submissions_total{result="admitted"}', values: 0+100x80}
      - {series: 'rollcall_log_submissions_total{result="invalid"}', values: 0+0x30 1+0x50}
      - {series: 'rollcall_log_turned_away_total', values: 3+0x80}
      - {series: 'rollcall_log_tls_certificate_expiry_timestamp_seconds', values: 700000+0x80}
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
      - {series: 'up{job="rollcall-log"}', values: 1 0 1 1 0+0x30}
    promql_expr_test:
      - expr: *firing
        eval_time: 30s
        exp_samples: []
      - expr: *firing
        eval_time: 2m30s
        exp_samples: []
      - expr: *firing
        eval_time: 3m
        exp_samples:
          - {labels: '{alertname="RollcallLogDown"}', value: 1}

  - name: never scraped
    interval: 30s
    input_series:
      - {series: 'up{job="other"}', values: 1+0x30}
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="RollcallLogDown"}', value: 1}

  - name: starting without witnesses
    interval: 30s
    input_series:
      - {series: 'up{job="rollcall-log"}', values: 1+0x80}
      - {series: 'rollcall_log_ready', values: 0+0x80}
      - {series: 'rollcall_log_checkpoint_timestamp_seconds', values: 0+0x80}
    promql_expr_test:
      - expr: *firing
        eval_time: 1m
        exp_samples: []
      - expr: *firing
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="RollcallLogNotReady"}', value: 1}

  - name: the quorum fails after five minutes
    interval: 30s
    input_series:
      - {series: 'up{job="rollcall-log"}', values: 1+0x80}
      - {series: 'rollcall_log_stored_entries', values: 0+10x80}
      - {series: 'rollcall_log_checkpoint_entries', values: 0+10x10 100+0x70}
      - {series: 'rollcall_log_checkpoint_timestamp_seconds', values: 0+30x10 300+0x70}
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples: []
      - expr: *firing
        eval_time: 8m
        exp_samples:
          - {labels: '{alertname="RollcallLogCheckpointStuck"}', value: 1}
      - expr: *firing
        eval_time: 22m
        exp_samples:
          - {labels: '{alertname="RollcallLogCheckpointStuck"}', value: 1}
          - {labels: '{alertname="RollcallLogCheckpointOld"}', value: 1}

  - name: one witness stops
    interval: 30s
    input_series:
      - {series: 'up{job="rollcall-log"}', values: 1+0x80}
      - {series: 'rollcall_log_witness_cosigned{witness="a"}', values: 1+0x80}
      - {series: 'rollcall_log_witness_cosigned{witness="b"}', values: 1 0+0x80}
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples: []
      - expr: *firing
        eval_time: 16m
        exp_samples:
          - {labels: '{alertname="RollcallLogWitnessMissing"}', value: 1}

  - name: an unlisted key
    interval: 30s
    input_series:
      - {series: 'up{job="rollcall-log"}', values: 1+0x80}
      - {series: 'rollcall_log_submissions_total{result="unauthorized"}', values: 0+1x80}
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples: []
      - expr: *firing
        eval_time: 16m
        exp_samples:
          - {labels: '{alertname="RollcallLogRefusingEntries"}', value: 1}

  - name: over a submitter's share
    interval: 30s
    input_series:
      - {series: 'up{job="rollcall-log"}', values: 1+0x80}
      - {series: 'rollcall_log_submissions_total{result="unavailable"}', values: 0+1x80}
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples: []
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="RollcallLogSheddingLoad"}', value: 1}

  - name: over an address's connections
    interval: 30s
    input_series:
      - {series: 'up{job="rollcall-log"}', values: 1+0x80}
      - {series: 'rollcall_log_turned_away_total', values: 0+1x80}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="RollcallLogSheddingLoad"}', value: 1}

  - name: a certificate near its end
    interval: 30s
    input_series:
      - {series: 'up{job="rollcall-log"}', values: 1+0x80}
      - {series: 'rollcall_log_tls_certificate_expiry_timestamp_seconds', values: 605400+0x80}
    promql_expr_test:
      - expr: *firing
        eval_time: 15m
        exp_samples: []
      - expr: *firing
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="RollcallLogCertificateExpiring"}', value: 1}
