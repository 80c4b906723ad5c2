# The scrape job is called rollcall-guard. Leave this file out if you run no guard.
groups:
  - name: rollcall-guard
    rules:
      - alert: RollcallGuardDown
        expr: up{job="rollcall-guard"} == 0 or absent(up{job="rollcall-guard"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The guard {{ $labels.instance }} does not answer.
          action: >-
            Check its relay and its last lines. If it has exited with 1 or was killed, run "rollcall resend" on its spool, and
            tell your verifiers that the instance may be lost.

      - alert: RollcallGuardNotReady
        expr: rollcall_guard_ready == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The guard {{ $labels.instance }} is not ready.
          action: >-
            Ask its /readyz for the reason. Do not kill it, since it may hold records that the log lacks.

      - alert: RollcallGuardLogUnreachable
        expr: rollcall_guard_log_connected == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The guard {{ $labels.instance }} cannot reach the log.
          action: >-
            Repair the log or the route to ingest. The guard serves until its window is full, and then catches up by itself. Do
            not restart it.

      - alert: RollcallGuardWindowFilling
        expr: rollcall_guard_window_in_use / rollcall_guard_window_size > 0.8
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: The guard {{ $labels.instance }} has used over 80% of its window.
          action: >-
            If the log is slow or down, repair that. Otherwise add guards, or declare the window that the guard's warning
            suggests.

      - alert: RollcallGuardRefusingRequests
        expr: increase(rollcall_guard_refusals_total{reason="window_full"}[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: The guard {{ $labels.instance }} has refused requests because its window was full.
          action: >-
            Check the log first. If it is well, add guards or declare a larger window.

      - alert: RollcallGuardLoggingSlow
        expr: histogram_quantile(0.9, rate(rollcall_guard_logging_delay_seconds_bucket[5m])) > 2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over a tenth of the batches of {{ $labels.instance }} take more than 2 s to be logged.
          action: >-
            Check the log's disk, the slowest witness of its quorum, and the service's rate limit. A delay that the verifiers'
            grace has no room for shows as absences.

      - alert: RollcallGuardRequestsFailing
        expr: sum without (outcome) (rate(rollcall_guard_records_total{outcome="failed"}[5m])) / sum without (outcome) (rate(rollcall_guard_records_total[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 5% of the requests to {{ $labels.instance }} fail.
          action: >-
            Check the model server and any safeguard that runs as a service. The guard releases nothing while either fails.

      - alert: RollcallGuardSpoolStuck
        expr: min_over_time(rollcall_guard_unspooled_batches[1m]) > 0 or increase(rollcall_guard_spool_errors_total[1m]) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: The guard {{ $labels.instance }} cannot write its spool.
          action: >-
            Free or repair the spool's folder on the host. Until then a kill loses signed records.

      - alert: RollcallGuardCertificateExpiring
        expr: rollcall_guard_tls_certificate_expiry_timestamp_seconds - time() < 7 * 86400
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The TLS certificate of {{ $labels.instance }} has under a week left.
          action: >-
            For a key made inside, install a new certificate at /tls/certificate. For the host's key, renew the files and start
            a new guard.

      - alert: RollcallGuardDeclarationExpiring
        expr: rollcall_guard_declaration_expiry_timestamp_seconds - time() < 7 * 86400
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The declaration of {{ $labels.instance }} has under a week left.
          action: >-
            Run "rollcall declare", have the new declaration approved, and start new guards. Once it has expired, a guard stops
            when its lifetime ends.

      - alert: RollcallGuardCollateralExpiring
        expr: rollcall_guard_collateral_expiry_timestamp_seconds - time() < 7 * 86400
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The collateral of {{ $labels.instance }} has under a week left, or its expiry cannot be read.
          action: >-
            Run "rollcall collateral" on its folder. If the guard was started from a relay, start a new one. Once it has expired,
            a guard stops when its lifetime ends.
