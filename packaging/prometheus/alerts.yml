groups:
  - name: gresgen
    rules:
      - alert: GPUFault
        expr: gresgen_finding{severity="error"} == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }}: {{ $labels.cause }} on GPU {{ $labels.pci }}"
      - alert: GPUsMissing
        expr: gresgen_gpus_present < gresgen_gpus_expected
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has only {{ $value }} of its GPUs"
      - alert: FaultyNodeInService
        expr: gresgen_drain_action{action=~"would-drain|capped|failed"} == 1 and on (instance) gresgen_node_healthy == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has a GPU fault and still takes jobs ({{ $labels.action }})"
      - alert: GPUUncorrectableErrors
        expr: sum by (instance, pci) (increase(gresgen_gpu_ecc_errors_total{kind="uncorrectable"}[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }}: new uncorrectable errors on GPU {{ $labels.pci }}"
      - alert: GPUHealthUnknown
        expr: time() - gresgen_last_pass_timestamp_seconds > 600 or gresgen_last_pass_success == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }}: gresgen has stopped, or cannot read the hardware"
