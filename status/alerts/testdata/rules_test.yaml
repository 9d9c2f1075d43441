# Each alert fires for the node a, and not for b.
rule_files: [../rules.yaml]
tests:
  - name: MonoKSNodeSilent
    interval: 1m
    input_series:
      - {series: 'monok8s_node_info{instance="a"}', values: '1x5 stale'}
      - {series: 'monok8s_node_info{instance="b", version="1"}', values: '1x5 stale'}
      - {series: 'monok8s_node_info{instance="b", version="2"}', values: '_x9 1x30'}
    alert_rule_test:
      - {alertname: MonoKSNodeSilent, eval_time: 12m}
      - alertname: MonoKSNodeSilent
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations: {summary: a has stopped serving its metrics.}

  - name: MonoKSFault
    interval: 1m
    input_series:
      - {series: 'monok8s_fault{instance="a", area="disk", severity="failure"}', values: '1x10 0x10'}
      - {series: 'monok8s_fault{instance="b", area="disk", severity="warning"}', values: '1x20'}
    alert_rule_test:
      - {alertname: MonoKSFault, eval_time: 4m}
      - {alertname: MonoKSFault, eval_time: 12m}
      - alertname: MonoKSFault
        eval_time: 6m
        exp_alerts:
          - exp_labels: {instance: a, area: disk, severity: critical}
            exp_annotations: {summary: a has a fault in the area disk. Run ctl doctor.}

  - name: MonoKSWarning
    interval: 1m
    input_series:
      - {series: 'monok8s_fault{instance="a", area="etcd", severity="warning"}', values: '1x20'}
      - {series: 'monok8s_fault{instance="b", area="etcd", severity="warning"}', values: '0x20'}
    alert_rule_test:
      - {alertname: MonoKSWarning, eval_time: 14m}
      - alertname: MonoKSWarning
        eval_time: 16m
        exp_alerts:
          - exp_labels: {instance: a, area: etcd, severity: warning}
            exp_annotations: {summary: a has a warning in the area etcd. Run ctl doctor.}

  - name: MonoKSProblem
    interval: 1m
    input_series:
      - {series: 'monok8s_node_problems{instance="a"}', values: '1x20'}
      - {series: 'monok8s_fault{instance="a", area="disk", severity="failure"}', values: '0x20'}
      - {series: 'monok8s_node_problems{instance="b"}', values: '1x20'}
      - {series: 'monok8s_fault{instance="b", area="disk", severity="failure"}', values: '1x20'}
    alert_rule_test:
      - {alertname: MonoKSProblem, eval_time: 14m}
      - alertname: MonoKSProblem
        eval_time: 16m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations: {summary: a has a problem. Run ctl status.}

  - name: MonoKSRecovered
    interval: 1m
    input_series:
      - {series: 'monok8s_action_timestamp_seconds{instance="a", reason="Rebooted", subject="kubelet"}', values: '0x70'}
      - {series: 'monok8s_action_timestamp_seconds{instance="b", reason="EtcdDefragmented", subject="b"}', values: '0x70'}
    alert_rule_test:
      - {alertname: MonoKSRecovered, eval_time: 61m}
      - alertname: MonoKSRecovered
        eval_time: 1m
        exp_alerts:
          - exp_labels: {instance: a, reason: Rebooted, subject: kubelet, severity: warning}
            exp_annotations: {summary: a has recovered from a hang of kubelet. Run ctl status.}

  - name: MonoKSUpgradeFailed
    interval: 1m
    input_series:
      - {series: 'monok8s_upgrade_info{instance="a", phase="rolledBack", version="v1.37.0"}', values: '1x5'}
      - {series: 'monok8s_upgrade_info{instance="b", phase="committed", version="v1.37.0"}', values: '1x5'}
    alert_rule_test:
      - alertname: MonoKSUpgradeFailed
        eval_time: 1m
        exp_alerts:
          - exp_labels: {instance: a, phase: rolledBack, version: v1.37.0, severity: warning}
            exp_annotations: {summary: a did not take v1.37.0. Run ctl status.}

  - name: MonoKSCertificateExpires
    interval: 1m
    input_series:
      - {series: 'monok8s_certificate_expiry_timestamp_seconds{instance="a", name="ca"}', values: '2500000x70'}
      - {series: 'monok8s_certificate_expiry_timestamp_seconds{instance="b", name="ca"}', values: '2600000x70'}
    alert_rule_test:
      - {alertname: MonoKSCertificateExpires, eval_time: 59m}
      - alertname: MonoKSCertificateExpires
        eval_time: 61m
        exp_alerts:
          - exp_labels: {instance: a, name: ca, severity: critical}
            exp_annotations: {summary: The certificate ca of a expires within 30 days.}

  - name: MonoKSMemoryLow
    interval: 1m
    input_series:
      - {series: 'monok8s_memory_available_bytes{instance="a"}', values: '9x20'}
      - {series: 'monok8s_memory_total_bytes{instance="a"}', values: '100x20'}
      - {series: 'monok8s_memory_available_bytes{instance="b"}', values: '11x20'}
      - {series: 'monok8s_memory_total_bytes{instance="b"}', values: '100x20'}
    alert_rule_test:
      - {alertname: MonoKSMemoryLow, eval_time: 14m}
      - alertname: MonoKSMemoryLow
        eval_time: 16m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations: {summary: a has less than a tenth of its memory available.}

  - name: MonoKSHot
    interval: 1m
    input_series:
      - {series: 'monok8s_temperature_celsius{instance="a", sensor="cpu"}', values: '91x20'}
      - {series: 'monok8s_temperature_celsius{instance="b", sensor="cpu"}', values: '89x20'}
    alert_rule_test:
      - {alertname: MonoKSHot, eval_time: 9m}
      - alertname: MonoKSHot
        eval_time: 11m
        exp_alerts:
          - exp_labels: {instance: a, sensor: cpu, severity: warning}
            exp_annotations: {summary: The sensor cpu of a is above 90 °C.}

  - name: MonoKSBackupIsOld
    interval: 1m
    input_series:
      - {series: 'monok8s_backup_last_good_timestamp_seconds{instance="a"}', values: '0x100'}
      - {series: 'monok8s_backup_interval_seconds{instance="a"}', values: '600x100'}
      - {series: 'monok8s_backup_last_good_timestamp_seconds{instance="b"}', values: '0+60x100'}
      - {series: 'monok8s_backup_interval_seconds{instance="b"}', values: '600x100'}
    alert_rule_test:
      - {alertname: MonoKSBackupIsOld, eval_time: 79m}
      - alertname: MonoKSBackupIsOld
        eval_time: 82m
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations: {summary: a has no recent backup that is whole. Run ctl doctor.}
