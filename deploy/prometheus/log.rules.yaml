# The scrape job is called rollcall-log. Leave this file out if you run no log.
groups:
  - name: rollcall-log
    rules:
      - alert: RollcallLogDown
        expr: up{job="rollcall-log"} == 0 or absent(up{job="rollcall-log"})
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The log {{ $labels.instance }} does not answer.
          action: >-
            Read its last lines, which say why if it stopped itself, and start it again. Leave the guards running, since they
            hold records that the log lacks.

      - alert: RollcallLogNotReady
        expr: rollcall_log_ready == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The log {{ $labels.instance }} takes no entries.
          action: >-
            Check that it reaches a quorum of witnesses and its storage. If it is building its index, wait.

      - alert: RollcallLogCheckpointStuck
        expr: (rollcall_log_stored_entries > rollcall_log_checkpoint_entries) and changes(rollcall_log_checkpoint_entries[1m]) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The log {{ $labels.instance }} stores entries and publishes none.
          action: >-
            Bring back a quorum of witnesses; the log's warnings name those that fail. The guards' windows are filling.

      # Above the longest idle_interval.
      - alert: RollcallLogCheckpointOld
        expr: time() - (rollcall_log_checkpoint_timestamp_seconds > 0) > 900
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: The checkpoint of the log {{ $labels.instance }} is over 15 minutes old.
          action: >-
            Check the witnesses, their clocks and this machine's. No guard can enrol once it is 50 minutes old.

      - alert: RollcallLogWitnessMissing
        expr: max_over_time(rollcall_log_witness_cosigned[10m]) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The witness {{ $labels.witness }} is not cosigning for {{ $labels.instance }}.
          action: >-
            Find its error in the log's warnings, and tell its operator before another witness fails.

      - alert: RollcallLogRefusingEntries
        expr: increase(rollcall_log_submissions_total{result=~"invalid|unauthorized|unknown_reference|stale"}[5m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The log {{ $labels.instance }} keeps refusing entries as {{ $labels.result }}.
          action: >-
            If a provider or verifier has changed its key, list the new one in the log's configuration. If the sender is a
            stranger, set client_ca or a firewall.

      - alert: RollcallLogSheddingLoad
        expr: increase(rollcall_log_submissions_total{result="unavailable"}[5m]) > 0 or increase(rollcall_log_turned_away_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The log {{ $labels.instance }} keeps turning submitters away.
          action: >-
            If rollcall_log_backlog_bytes is high, check the disk and the witnesses. Otherwise raise the limits in the log's
            configuration, or block the sender.

      - alert: RollcallLogCertificateExpiring
        expr: rollcall_log_tls_certificate_expiry_timestamp_seconds - time() < 7 * 86400
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The TLS certificate of the log {{ $labels.instance }} has under a week left.
          action: >-
            Renew the files; the log takes them up with no restart. If they are new already, its warnings say why it cannot use them.
