rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'gresgen_gpus_expected{instance="c1"}', values: 8x30}
      - {series: 'gresgen_gpus_present{instance="c1"}', values: 8x9 7x20}
      - {series: 'gresgen_node_healthy{instance="c1"}', values: 1x9 0x20}
      - {series: 'gresgen_drain_action{instance="c1",action="capped"}', values: _x10 1x20}
      - {series: 'gresgen_finding{instance="c1",pci="0000:c1:00.0",cause="gpu-lost",severity="error"}', values: _x10 1x20}
      - {series: 'gresgen_finding{instance="c1",pci="0000:c6:00.0",cause="link-narrow",severity="warning"}', values: 1x30}
      - {series: 'gresgen_gpu_ecc_errors_total{instance="c1",pci="0000:c6:00.0",block="umc",kind="uncorrectable"}', values: 3x9 4x20}
      - {series: 'gresgen_last_pass_timestamp_seconds{instance="c1"}', values: 0+60x10 600x20}
    alert_rule_test:
      - {eval_time: 8m, alertname: GPUFault}
      - {eval_time: 8m, alertname: GPUsMissing}
      - {eval_time: 8m, alertname: GPUUncorrectableErrors}
      - {eval_time: 20m, alertname: GPUHealthUnknown}
      - eval_time: 20m
        alertname: GPUFault
        exp_alerts:
          - exp_labels: {instance: c1, pci: "0000:c1:00.0", cause: gpu-lost, severity: critical}
            exp_annotations: {summary: "c1: gpu-lost on GPU 0000:c1:00.0"}
      - eval_time: 20m
        alertname: GPUsMissing
        exp_alerts:
          - exp_labels: {instance: c1, severity: critical}
            exp_annotations: {summary: c1 has only 7 of its GPUs}
      - eval_time: 20m
        alertname: FaultyNodeInService
        exp_alerts:
          - exp_labels: {instance: c1, action: capped, severity: critical}
            exp_annotations: {summary: c1 has a GPU fault and still takes jobs (capped)}
      - eval_time: 20m
        alertname: GPUUncorrectableErrors
        exp_alerts:
          - exp_labels: {instance: c1, pci: "0000:c6:00.0", severity: warning}
            exp_annotations: {summary: "c1: new uncorrectable errors on GPU 0000:c6:00.0"}
      - eval_time: 30m
        alertname: GPUHealthUnknown
        exp_alerts:
          - exp_labels: {instance: c1, severity: warning}
            exp_annotations: {summary: "c1: gresgen has stopped, or cannot read the hardware"}
