# The scrape job is called rollcall-monitor. Leave this file out if you run no monitor.
groups:
  - name: rollcall-monitor
    rules:
      - alert: RollcallMonitorDown
        expr: up{job="rollcall-monitor"} == 0 or absent(up{job="rollcall-monitor"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The monitor {{ $labels.instance }} does not answer.
          action: >-
            Start it again on the same folder; it skips no entry and no alert. If no other verifier publishes nonces, nobody is
            calling the roll.

      - alert: RollcallMonitorStalled
        expr: time() - rollcall_monitor_poll_timestamp_seconds > 600
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The monitor {{ $labels.instance }} has finished no poll of {{ $labels.log }} for ten minutes.
          action: >-
            Check its disk and its standard error, and restart it.

      - alert: RollcallProofFinding
        expr: rollcall_monitor_open_incidents{code=~"split-view|equivocation|false-tally|invalid-entry|unapproved"} > 0
        labels: {severity: critical}
        annotations:
          summary: The monitor holds proof of {{ $labels.code }} in {{ $labels.log }}.
          action: >-
            Copy the monitor's evidence folder to a safe place, and read the incident on the dashboard. It names the key at
            fault. For unapproved, review the declaration or release, and approve it or have its guards stopped.

      - alert: RollcallRequestsUnaccounted
        expr: rollcall_monitor_open_incidents{code=~"lost|gap"} > 0
        labels: {severity: critical}
        annotations:
          summary: Requests have no record in {{ $labels.log }} ({{ $labels.code }}).
          action: >-
            Ask the provider to resend the spools of the instances that the incident names. An absence blames nobody. To accept
            a crash, raise the loss budget by that guard's window.

      # Every other code, so that one from a newer release is not missed.
      - alert: RollcallObservation
        expr: rollcall_monitor_open_incidents{code!~"split-view|equivocation|false-tally|invalid-entry|unapproved|lost|gap"} > 0
        labels: {severity: warning}
        annotations:
          summary: The monitor has observed {{ $labels.code }} for {{ $labels.log }}.
          action: >-
            Read the incident on the dashboard. It is this monitor's word alone, so check your own network and clock, and
            compare with another monitor, before you take it to the operator.

      - alert: RollcallMonitorNoncesFailing
        expr: increase(rollcall_monitor_nonces_total{result="failed"}[15m]) > 0 unless ignoring (result) increase(rollcall_monitor_nonces_total{result="included"}[15m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No nonce of {{ $labels.instance }} has got into {{ $labels.log }} for 15 minutes.
          action: >-
            Run "rollcall policy test" with the monitor's policy and key, which says whether ingest is out of reach or refuses
            the key.

      - alert: RollcallMonitorWebhookStuck
        expr: min_over_time(rollcall_monitor_waiting_alerts[30m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The webhook of {{ $labels.instance }} is not taking alerts.
          action: >-
            Repair the receiver; the alerts wait on disk. If it has answered 410, restart the monitor too.
