rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'gresgen_node_phase_start_timestamp_seconds{instance="c1",phase="barred",why="a",next="b"}', values: 0x90}
      - {series: 'gresgen_node_phase_start_timestamp_seconds{instance="c2",phase="drained",why="a",next="b"}', values: 0x90}
      - {series: 'gresgen_node_phase_start_timestamp_seconds{instance="c3",phase="rebooting",why="a",next="b"}', values: 0x90}
      - {series: 'gresgen_node_needs_person{instance="c1"}', values: 1x90}
      - {series: 'gresgen_node_needs_person{instance="c2"}', values: 1x90}
      - {series: 'gresgen_node_needs_person{instance="c3"}', values: 0x90}
      - {series: 'gresgen_finding{instance="c2",cause="fleet-stopped",severity="warning"}', values: _x10 1x80}
      - {series: 'gresgen_finding{instance="c4",cause="fleet-stopped",severity="warning"}', values: _x10 1x80}
    alert_rule_test:
      - {eval_time: 5m, alertname: GPUFleetStopped}
      - {eval_time: 50m, alertname: GPUNodeStaysOut}
      - eval_time: 5m
        alertname: GPUNodeBarred
        exp_alerts:
          - exp_labels: {instance: c1, phase: barred, why: a, next: b, severity: warning}
            exp_annotations: {summary: "c1 is barred, because a. To do: b"}
      - eval_time: 70m
        alertname: GPUNodeStaysOut
        exp_alerts:
          - exp_labels: {instance: c2, phase: drained, why: a, next: b, severity: warning}
            exp_annotations: {summary: "c2 is still in the phase drained, after a. Next: b"}
      - eval_time: 20m
        alertname: GPUFleetStopped
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "Many nodes failed within an hour, so gresgen has stopped acting. 2 wait for a person: see `gresgen health` on one"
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
  - interval: 1m
    input_series:
      - {series: 'gresgen_finding{instance="c2",pci="0000:94:00.0",cause="port-down",severity="warning"}', values: 1x130}
      - {series: 'gresgen_finding{instance="c2",cause="log-unreadable",severity="warning"}', values: 1x130}
      - {series: 'gresgen_port_up{instance="c2",nic="mlx5_1",port="1"}', values: 1 0 1 0 1x130}
      - {series: 'gresgen_port_up{instance="c2",nic="mlx5_4",port="1"}', values: 0x130}
      - {series: 'gresgen_kernel_events_total{instance="c2",pci="0000:07:00.0",code="xid-63"}', values: _x10 1x120}
      - {series: 'gresgen_kernel_events_total{instance="c2",pci="0000:07:00.0",code="xid-13"}', values: 1+1x130}
      - {series: 'gresgen_kernel_events_total{instance="c2",pci="0000:0f:00.0",code="page-fault"}', values: _x10 1+1x120}
      - {series: 'gresgen_kernel_events_total{instance="c2",pci="0000:3a:00.0",code="memory-fault"}', values: _x10 1+1x120}
    alert_rule_test:
      - {eval_time: 120m, alertname: GPUKernelEvents}
      - eval_time: 20m
        alertname: NetworkPortFailed
        exp_alerts:
          - exp_labels: {instance: c2, pci: "0000:94:00.0", cause: port-down, severity: warning}
            exp_annotations: {summary: "c2: port-down on the card at 0000:94:00.0"}
      - eval_time: 20m
        alertname: NetworkPortFlaps
        exp_alerts:
          - exp_labels: {instance: c2, nic: mlx5_1, port: "1", severity: warning}
            exp_annotations: {summary: "c2: port 1 of mlx5_1 keeps going down"}
      - eval_time: 20m
        alertname: GPUKernelEvents
        exp_alerts:
          - exp_labels: {instance: c2, pci: "0000:07:00.0", code: xid-63, severity: warning}
            exp_annotations: {summary: "c2: the kernel has logged xid-63 for GPU 0000:07:00.0"}
      - eval_time: 20m
        alertname: KernelLogUnread
        exp_alerts:
          - exp_labels: {instance: c2, cause: log-unreadable, severity: warning}
            exp_annotations: {summary: "c2: gresgen cannot read the kernel's log"}
  - interval: 1m
    input_series:
      - {series: 'gresgen_last_pass_success{instance="stays"}', values: 1x1500}
      - {series: 'gresgen_last_pass_success{instance="reboots"}', values: 1x10 stale _x5 1x1490}
      - {series: 'gresgen_last_pass_success{instance="vanishes"}', values: 1x10 stale}
    alert_rule_test:
      - {eval_time: 16m, alertname: GPUMetricsGone}
      - {eval_time: 25h, alertname: GPUMetricsGone}
      - eval_time: 30m
        alertname: GPUMetricsGone
        exp_alerts:
          - exp_labels: {instance: vanishes, severity: warning}
            exp_annotations: {summary: "vanishes: gresgen's metrics have vanished"}
  - name: an idle job on two nodes fires once, until it ends
    interval: 1m
    input_series:
      - {series: 'gresgen_last_pass_timestamp_seconds{instance="c1"}', values: 0+60x300}
      - {series: 'gresgen_last_pass_timestamp_seconds{instance="c2"}', values: 0+60x300}
      - {series: 'gresgen_job_info{instance="c1",job_id="7",user="ann",account="lab"}', values: 1x130 stale}
      - {series: 'gresgen_gpu_job_info{instance="c1",index="0",job_id="7"}', values: 1x130 stale}
      - {series: 'gresgen_gpu_job_idle_for_seconds{instance="c1",index="0",job_id="7"}', values: 0+60x130 stale}
      - {series: 'gresgen_job_info{instance="c2",job_id="7",user="ann",account="lab"}', values: 1x130 stale}
      - {series: 'gresgen_gpu_job_info{instance="c2",index="0",job_id="7"}', values: 1x130 stale}
      - {series: 'gresgen_gpu_job_idle_for_seconds{instance="c2",index="0",job_id="7"}', values: 0+60x130 stale}
    alert_rule_test:
      - {eval_time: 119m, alertname: JobLeavesGPUIdle}
      - eval_time: 121m
        alertname: JobLeavesGPUIdle
        exp_alerts:
          - exp_labels: {job_id: "7", user: ann, account: lab, severity: info}
            exp_annotations: {summary: "Job 7 of ann (account lab) has left all its GPUs idle for two hours"}
      - {eval_time: 132m, alertname: JobLeavesGPUIdle}
  - name: a gap in the metrics does not start the two hours again
    interval: 1m
    input_series:
      - {series: 'gresgen_last_pass_timestamp_seconds{instance="c1"}', values: 0+60x59 stale _x30 5460+60x200}
      - {series: 'gresgen_job_info{instance="c1",job_id="7",user="ann",account="lab"}', values: 1x59 stale _x30 1x200}
      - {series: 'gresgen_gpu_job_info{instance="c1",index="0",job_id="7"}', values: 1x59 stale _x30 1x200}
      - {series: 'gresgen_gpu_job_idle_for_seconds{instance="c1",index="0",job_id="7"}', values: 0+60x59 stale _x30 5460+60x200}
    alert_rule_test:
      - eval_time: 121m
        alertname: JobLeavesGPUIdle
        exp_alerts:
          - exp_labels: {job_id: "7", user: ann, account: lab, severity: info}
            exp_annotations: {summary: "Job 7 of ann (account lab) has left all its GPUs idle for two hours"}
  - name: a job that works, or is not measured, on another GPU
    interval: 1m
    input_series:
      - {series: 'gresgen_last_pass_timestamp_seconds{instance="c1"}', values: 0+60x300}
      - {series: 'gresgen_job_info{instance="c1",job_id="7",user="ann",account="lab"}', values: 1x300}
      - {series: 'gresgen_gpu_job_info{instance="c1",index="0",job_id="7"}', values: 1x300}
      - {series: 'gresgen_gpu_job_idle_for_seconds{instance="c1",index="0",job_id="7"}', values: 0+60x300}
      - {series: 'gresgen_gpu_job_info{instance="c1",index="1",job_id="7"}', values: 1x300}
      - {series: 'gresgen_gpu_job_idle_for_seconds{instance="c1",index="1",job_id="7"}', values: 0x300}
    alert_rule_test:
      - {eval_time: 300m, alertname: JobLeavesGPUIdle}
  - name: a stopped daemon has left its text file, and the node of another job has vanished
    interval: 1m
    input_series:
      - {series: 'gresgen_last_pass_timestamp_seconds{instance="c1"}', values: 0+60x30 1800x270}
      - {series: 'gresgen_last_pass_timestamp_seconds{instance="c2"}', values: 0+60x300}
      - {series: 'gresgen_last_pass_timestamp_seconds{instance="c3"}', values: 0+60x10 stale}
      - {series: 'gresgen_job_info{instance="c1",job_id="7",user="ann",account="lab"}', values: 1x300}
      - {series: 'gresgen_gpu_job_info{instance="c1",index="0",job_id="7"}', values: 1x300}
      - {series: 'gresgen_gpu_job_idle_for_seconds{instance="c1",index="0",job_id="7"}', values: 9000x300}
      - {series: 'gresgen_job_info{instance="c2",job_id="8",user="ann",account="lab"}', values: 1x300}
      - {series: 'gresgen_gpu_job_info{instance="c2",index="0",job_id="8"}', values: 1x300}
      - {series: 'gresgen_gpu_job_idle_for_seconds{instance="c2",index="0",job_id="8"}', values: 0+60x300}
      - {series: 'gresgen_job_info{instance="c3",job_id="8",user="ann",account="lab"}', values: 1x10 stale}
      - {series: 'gresgen_gpu_job_info{instance="c3",index="0",job_id="8"}', values: 1x10 stale}
      - {series: 'gresgen_gpu_job_idle_for_seconds{instance="c3",index="0",job_id="8"}', values: 0x10 stale}
    alert_rule_test:
      - {eval_time: 150m, alertname: JobLeavesGPUIdle}
  - name: a job that was requeued to another node
    interval: 1m
    input_series:
      - {series: 'gresgen_last_pass_timestamp_seconds{instance="c1"}', values: 0+60x300}
      - {series: 'gresgen_last_pass_timestamp_seconds{instance="c2"}', values: 0+60x300}
      - {series: 'gresgen_job_info{instance="c1",job_id="7",user="ann",account="lab"}', values: 1x10 stale}
      - {series: 'gresgen_gpu_job_info{instance="c1",index="0",job_id="7"}', values: 1x10 stale}
      - {series: 'gresgen_gpu_job_idle_for_seconds{instance="c1",index="0",job_id="7"}', values: 0x10 stale}
      - {series: 'gresgen_job_info{instance="c2",job_id="7",user="ann",account="lab"}', values: _x20 1x280}
      - {series: 'gresgen_gpu_job_info{instance="c2",index="0",job_id="7"}', values: _x20 1x280}
      - {series: 'gresgen_gpu_job_idle_for_seconds{instance="c2",index="0",job_id="7"}', values: _x20 0+60x280}
    alert_rule_test:
      - {eval_time: 139m, alertname: JobLeavesGPUIdle}
      - eval_time: 141m
        alertname: JobLeavesGPUIdle
        exp_alerts:
          - exp_labels: {job_id: "7", user: ann, account: lab, severity: info}
            exp_annotations: {summary: "Job 7 of ann (account lab) has left all its GPUs idle for two hours"}
  - name: one GPU of a job spins while the other is idle, and one of another job while the other works
    interval: 1m
    input_series:
      - {series: 'gresgen_last_pass_timestamp_seconds{instance="c1"}', values: 0+60x300}
      - {series: 'gresgen_job_info{instance="c1",job_id="7",user="ann",account="lab"}', values: 1x300}
      - {series: 'gresgen_gpu_job_info{instance="c1",index="0",job_id="7"}', values: 1x300}
      - {series: 'gresgen_gpu_job_idle_for_seconds{instance="c1",index="0",job_id="7"}', values: 0x300}
      - {series: 'gresgen_gpu_job_spinning_for_seconds{instance="c1",index="0",job_id="7"}', values: 0+60x300}
      - {series: 'gresgen_gpu_job_info{instance="c1",index="1",job_id="7"}', values: 1x300}
      - {series: 'gresgen_gpu_job_idle_for_seconds{instance="c1",index="1",job_id="7"}', values: 0+60x300}
      - {series: 'gresgen_gpu_job_spinning_for_seconds{instance="c1",index="1",job_id="7"}', values: 0x300}
      - {series: 'gresgen_job_info{instance="c1",job_id="8",user="ann",account="lab"}', values: 1x300}
      - {series: 'gresgen_gpu_job_info{instance="c1",index="2",job_id="8"}', values: 1x300}
      - {series: 'gresgen_gpu_job_idle_for_seconds{instance="c1",index="2",job_id="8"}', values: 0x300}
      - {series: 'gresgen_gpu_job_spinning_for_seconds{instance="c1",index="2",job_id="8"}', values: 0+60x300}
      - {series: 'gresgen_gpu_job_info{instance="c1",index="3",job_id="8"}', values: 1x300}
      - {series: 'gresgen_gpu_job_idle_for_seconds{instance="c1",index="3",job_id="8"}', values: 0x300}
      - {series: 'gresgen_gpu_job_spinning_for_seconds{instance="c1",index="3",job_id="8"}', values: 0x300}
    alert_rule_test:
      - {eval_time: 59m, alertname: JobSpins}
      - eval_time: 61m
        alertname: JobSpins
        exp_alerts:
          - exp_labels: {job_id: "7", user: ann, account: lab, severity: info}
            exp_annotations: {summary: "Job 7 of ann (account lab) has probably hung: for an hour its GPUs have been busy at about idle power"}
      - {eval_time: 300m, alertname: JobLeavesGPUIdle}
  - name: records wait for half an hour
    interval: 1m
    input_series:
      - {series: 'gresgen_records_waiting{instance="c1"}', values: 3x40 0x20}
    alert_rule_test:
      - {eval_time: 29m, alertname: GPURecordsHeldBack}
      - eval_time: 31m
        alertname: GPURecordsHeldBack
        exp_alerts:
          - exp_labels: {instance: c1, severity: warning}
            exp_annotations: {summary: "c1 cannot store its jobs' records, or has dropped some"}
      - {eval_time: 45m, alertname: GPURecordsHeldBack}
