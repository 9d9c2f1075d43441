groups:
  - name: monok8s
    rules:
      - alert: MonoKSNodeSilent
        expr: max by (instance) (max_over_time(monok8s_node_info[1d])) unless on (instance) monok8s_node_info
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has stopped serving its metrics."

      - alert: MonoKSFault
        expr: monok8s_fault{severity="failure"} == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has a fault in the area {{ $labels.area }}. Run ctl doctor."

      - alert: MonoKSWarning
        expr: monok8s_fault{severity="warning"} == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has a warning in the area {{ $labels.area }}. Run ctl doctor."

      # A fault has an alert of its own, above.
      - alert: MonoKSProblem
        expr: monok8s_node_problems > 0 unless on (instance) monok8s_fault == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has a problem. Run ctl status."

      - alert: MonoKSRecovered
        expr: time() - monok8s_action_timestamp_seconds{reason=~"ServiceRestarted|AgentRestarted|Rebooted"} < 3600
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has recovered from a hang of {{ $labels.subject }}. Run ctl status."

      - alert: MonoKSUpgradeFailed
        expr: monok8s_upgrade_info{phase=~"failed|rolledBack|rejected"}
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} did not take {{ $labels.version }}. Run ctl status."

      - alert: MonoKSCertificateExpires
        expr: monok8s_certificate_expiry_timestamp_seconds - time() < 30 * 86400
        for: 1h
        labels: {severity: critical}
        annotations:
          summary: "The certificate {{ $labels.name }} of {{ $labels.instance }} expires within 30 days."

      - alert: MonoKSMemoryLow
        expr: monok8s_memory_available_bytes / monok8s_memory_total_bytes < 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has less than a tenth of its memory available."

      - alert: MonoKSHot
        expr: monok8s_temperature_celsius > 90
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The sensor {{ $labels.sensor }} of {{ $labels.instance }} is above 90 °C."

      - alert: MonoKSBackupIsOld
        expr: time() - monok8s_backup_last_good_timestamp_seconds > 2 * monok8s_backup_interval_seconds
        for: 1h
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has no recent backup that is whole. Run ctl doctor."
