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
      - alert: GPUNodeBarred
        expr: gresgen_node_phase_start_timestamp_seconds{phase="barred"}
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is barred, because {{ $labels.why }}. To do: {{ $labels.next }}"
      - alert: GPUNodeStaysOut
        # A node that waits for a person fires after an hour, and one that waits for anything else, such as its jobs, after three days.
        expr: >-
          time() - gresgen_node_phase_start_timestamp_seconds{phase!="barred"} > 3600 and on (instance) gresgen_node_needs_person == 1
          or time() - gresgen_node_phase_start_timestamp_seconds{phase!="barred"} > 3 * 86400
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is still in the phase {{ $labels.phase }}, after {{ $labels.why }}. Next: {{ $labels.next }}"
      - alert: GPUFleetStopped
        expr: count(gresgen_finding{cause="fleet-stopped"} == 1)
        labels: {severity: critical}
        annotations:
          summary: "Many nodes failed within an hour, so gresgen has stopped acting. {{ $value }} wait for a person: see `gresgen health` on one"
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
      - alert: GPUMetricsGone
        # Every other rule falls silent when its series vanish. A node that has been away for a day is taken as retired.
        expr: last_over_time(gresgen_last_pass_success[1d]) unless on (instance) gresgen_last_pass_success
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }}: gresgen's metrics have vanished"
      - alert: NetworkPortFailed
        expr: gresgen_finding{cause=~"port-down|port-slow|port-flapping"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }}: {{ $labels.cause }} on the card at {{ $labels.pci }}"
      - alert: NetworkPortFlaps
        expr: changes(gresgen_port_up[1h]) > 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }}: port {{ $labels.port }} of {{ $labels.nic }} keeps going down"
      - alert: GPUKernelEvents
        # A series starts at 1, so increase() alone would miss the first event. Jobs' own errors are left out.
        expr: >-
          increase(gresgen_kernel_events_total{code!~"xid-(13|31|43|45)|page-fault|memory-fault"}[1h]) > 0
          or gresgen_kernel_events_total{code!~"xid-(13|31|43|45)|page-fault|memory-fault"} unless gresgen_kernel_events_total offset 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }}: the kernel has logged {{ $labels.code }} for GPU {{ $labels.pci }}"
      - alert: KernelLogUnread
        expr: gresgen_finding{cause="log-unreadable"} == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }}: gresgen cannot read the kernel's log"
      - alert: GPURecordsHeldBack
        expr: gresgen_records_waiting > 0 or increase(gresgen_records_dropped_total[1d]) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot store its jobs' records, or has dropped some"
      # In the next two, any GPU that works or is not measured spares its job. So does a node whose metrics are old or have vanished.
      # If one Prometheus watches several clusters, add the label that tells them apart wherever job_id stands.
      - alert: JobLeavesGPUIdle
        expr: |-
          max by (job_id, user, account) (gresgen_job_info)
          and on (job_id) min by (job_id) (gresgen_gpu_job_idle_for_seconds) >= 7200
          unless on (job_id) (
            last_over_time(gresgen_gpu_job_info[1d]) unless on (instance) time() - gresgen_last_pass_timestamp_seconds < 600
          )
        labels: {severity: info}
        annotations:
          summary: >-
            Job {{ $labels.job_id }} of {{ $labels.user }}{{ with $labels.account }} (account {{ . }}){{ end }}
            has left all its GPUs idle for two hours
      - alert: JobSpins
        expr: |-
          max by (job_id, user, account) (gresgen_job_info)
          and on (job_id) max by (job_id) (gresgen_gpu_job_spinning_for_seconds) >= 3600
          and on (job_id) min by (job_id) (gresgen_gpu_job_spinning_for_seconds + gresgen_gpu_job_idle_for_seconds) >= 3600
          unless on (job_id) (
            last_over_time(gresgen_gpu_job_info[1d]) unless on (instance) time() - gresgen_last_pass_timestamp_seconds < 600
          )
        labels: {severity: info}
        annotations:
          summary: >-
            Job {{ $labels.job_id }} of {{ $labels.user }}{{ with $labels.account }} (account {{ . }}){{ end }}
            has probably hung: for an hour its GPUs have been busy at about idle power
