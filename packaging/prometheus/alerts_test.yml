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
      - {series: 'gresgen_gpu_utilization_ratio{instance="c1",pci="a"}', values: 0x300}
      - {series: 'gresgen_gpu_utilization_ratio{instance="c1",pci="b"}', values: 0.009x300}
      - {series: 'gresgen_gpu_utilization_ratio{instance="c1",pci="c"}', values: 1x300}
      - {series: 'gresgen_gpu_utilization_ratio{instance="c2",pci="a"}', values: 0x300}
      - {series: 'gresgen_job_info{instance="c1",job_id="7",user="ann",account="lab"}', values: 1x130 stale}
      - {series: 'gresgen_gpu_job_info{instance="c1",pci="a",index="0",job_id="7"}', values: 1x130 stale}
      - {series: 'gresgen_gpu_job_info{instance="c1",pci="b",index="1",job_id="7"}', values: 1x130 stale}
      - {series: 'gresgen_job_info{instance="c2",job_id="7",user="ann",account="lab"}', values: 1x130 stale}
      - {series: 'gresgen_gpu_job_info{instance="c2",pci="a",index="0",job_id="7"}', values: 1x130 stale}
    alert_rule_test:
      - {eval_time: 119m, alertname: JobLeavesGPUIdle}
      - eval_time: 121m
        alertname: JobLeavesGPUIdle
        exp_alerts:
          - exp_labels: {job_id: "7", user: ann, account: lab, severity: info}
            exp_annotations: {summary: Job 7 of ann (account lab) has left all its GPUs idle for two hours}
      - {eval_time: 132m, alertname: JobLeavesGPUIdle}
  - name: a young job on a GPU that has long been idle
    interval: 1m
    input_series:
      - {series: 'gresgen_gpu_utilization_ratio{instance="c1",pci="a"}', values: 0x300}
      - {series: 'gresgen_job_info{instance="c1",job_id="7",user="ann",account="lab"}', values: _x150 1x150}
      - {series: 'gresgen_gpu_job_info{instance="c1",pci="a",index="0",job_id="7"}', values: _x150 1x150}
    alert_rule_test:
      - {eval_time: 151m, alertname: JobLeavesGPUIdle}
      - {eval_time: 269m, alertname: JobLeavesGPUIdle}
      - eval_time: 271m
        alertname: JobLeavesGPUIdle
        exp_alerts:
          - exp_labels: {job_id: "7", user: ann, account: lab, severity: info}
            exp_annotations: {summary: Job 7 of ann (account lab) has left all its GPUs idle for two hours}
  - name: a moment of work starts the two hours again
    interval: 1m
    input_series:
      - {series: 'gresgen_gpu_utilization_ratio{instance="c1",pci="a"}', values: 0x59 0.01 0x240}
      - {series: 'gresgen_job_info{instance="c1",job_id="7",user="ann",account="lab"}', values: 1x300}
      - {series: 'gresgen_gpu_job_info{instance="c1",pci="a",index="0",job_id="7"}', values: 1x300}
    alert_rule_test:
      - {eval_time: 121m, alertname: JobLeavesGPUIdle}
      - {eval_time: 179m, alertname: JobLeavesGPUIdle}
      - eval_time: 186m
        alertname: JobLeavesGPUIdle
        exp_alerts:
          - exp_labels: {job_id: "7", user: ann, account: lab, severity: info}
            exp_annotations: {summary: Job 7 of ann (account lab) has left all its GPUs idle for two hours}
  - name: a job that is busy on another GPU or another node
    interval: 1m
    input_series:
      - {series: 'gresgen_gpu_utilization_ratio{instance="c1",pci="a"}', values: 0x300}
      - {series: 'gresgen_gpu_utilization_ratio{instance="c1",pci="b"}', values: 0.5x300}
      - {series: 'gresgen_gpu_utilization_ratio{instance="c2",pci="a"}', values: 0x300}
      - {series: 'gresgen_gpu_utilization_ratio{instance="c3",pci="a"}', values: 0.5x300}
      - {series: 'gresgen_job_info{instance="c1",job_id="7",user="ann",account="lab"}', values: 1x300}
      - {series: 'gresgen_gpu_job_info{instance="c1",pci="a",index="0",job_id="7"}', values: 1x300}
      - {series: 'gresgen_gpu_job_info{instance="c1",pci="b",index="1",job_id="7"}', values: 1x300}
      - {series: 'gresgen_job_info{instance="c2",job_id="8",user="ann",account="lab"}', values: 1x300}
      - {series: 'gresgen_gpu_job_info{instance="c2",pci="a",index="0",job_id="8"}', values: 1x300}
      - {series: 'gresgen_job_info{instance="c3",job_id="8",user="ann",account="lab"}', values: 1x300}
      - {series: 'gresgen_gpu_job_info{instance="c3",pci="a",index="0",job_id="8"}', values: 1x300}
    alert_rule_test:
      - {eval_time: 121m, alertname: JobLeavesGPUIdle}
      - {eval_time: 300m, alertname: JobLeavesGPUIdle}
  - name: a GPU without a reading, or whose reading has gone
    interval: 1m
    input_series:
      - {series: 'gresgen_gpu_utilization_ratio{instance="c1",pci="a"}', values: 0x300}
      - {series: 'gresgen_gpu_utilization_ratio{instance="c2",pci="a"}', values: 0x118 stale}
      - {series: 'gresgen_gpu_utilization_ratio{instance="c2",pci="b"}', values: 0x300}
      - {series: 'gresgen_job_info{instance="c1",job_id="7",user="ann",account="lab"}', values: 1x300}
      - {series: 'gresgen_gpu_job_info{instance="c1",pci="a",index="0",job_id="7"}', values: 1x300}
      - {series: 'gresgen_gpu_job_info{instance="c1",pci="b",index="1",job_id="7"}', values: 1x300}
      - {series: 'gresgen_job_info{instance="c2",job_id="8",user="ann",account="lab"}', values: 1x300}
      - {series: 'gresgen_gpu_job_info{instance="c2",pci="a",index="0",job_id="8"}', values: 1x300}
    alert_rule_test:
      - {eval_time: 121m, alertname: JobLeavesGPUIdle}
      - {eval_time: 300m, alertname: JobLeavesGPUIdle}
  - name: a reading that a stopped daemon has left in its text file
    interval: 1m
    input_series:
      - {series: 'gresgen_gpu_utilization_ratio{instance="c1",pci="a"}', values: 0x300}
      - {series: 'gresgen_last_pass_timestamp_seconds{instance="c1"}', values: 0+60x30 1800x270}
      - {series: 'gresgen_job_info{instance="c1",job_id="7",user="ann",account="lab"}', values: 1x300}
      - {series: 'gresgen_gpu_job_info{instance="c1",pci="a",index="0",job_id="7"}', values: 1x300}
    alert_rule_test:
      - {eval_time: 121m, alertname: JobLeavesGPUIdle}
      - {eval_time: 300m, alertname: JobLeavesGPUIdle}
  - name: the metrics of the job's busy node have vanished
    interval: 1m
    input_series:
      - {series: 'gresgen_gpu_utilization_ratio{instance="c1",pci="a"}', values: 0x300}
      - {series: 'gresgen_gpu_utilization_ratio{instance="c2",pci="a"}', values: 1x10 stale}
      - {series: 'gresgen_job_info{instance="c1",job_id="7",user="ann",account="lab"}', values: 1x300}
      - {series: 'gresgen_gpu_job_info{instance="c1",pci="a",index="0",job_id="7"}', values: 1x300}
      - {series: 'gresgen_job_info{instance="c2",job_id="7",user="ann",account="lab"}', values: 1x10 stale}
      - {series: 'gresgen_gpu_job_info{instance="c2",pci="a",index="0",job_id="7"}', values: 1x10 stale}
    alert_rule_test:
      - {eval_time: 150m, alertname: JobLeavesGPUIdle}
      - {eval_time: 300m, alertname: JobLeavesGPUIdle}
  - name: a job that was requeued to another node
    interval: 1m
    input_series:
      - {series: 'gresgen_gpu_utilization_ratio{instance="c1",pci="a"}', values: 1x300}
      - {series: 'gresgen_gpu_utilization_ratio{instance="c2",pci="a"}', values: 0x300}
      - {series: 'gresgen_last_pass_timestamp_seconds{instance="c2"}', values: 0+60x300}
      - {series: 'gresgen_job_info{instance="c1",job_id="7",user="ann",account="lab"}', values: 1x10 stale}
      - {series: 'gresgen_gpu_job_info{instance="c1",pci="a",index="0",job_id="7"}', values: 1x10 stale}
      - {series: 'gresgen_job_info{instance="c2",job_id="7",user="ann",account="lab"}', values: _x20 1x280}
      - {series: 'gresgen_gpu_job_info{instance="c2",pci="a",index="0",job_id="7"}', values: _x20 1x280}
    alert_rule_test:
      - {eval_time: 139m, alertname: JobLeavesGPUIdle}
      - eval_time: 141m
        alertname: JobLeavesGPUIdle
        exp_alerts:
          - exp_labels: {job_id: "7", user: ann, account: lab, severity: info}
            exp_annotations: {summary: Job 7 of ann (account lab) has left all its GPUs idle for two hours}
  - name: several jobs on one GPU, and several partitions at one address
    interval: 1m
    input_series:
      - {series: 'gresgen_gpu_utilization_ratio{instance="c1",pci="a"}', values: 0x300}
      - {series: 'gresgen_job_info{instance="c1",job_id="7",user="ann",account="lab"}', values: 1x300}
      - {series: 'gresgen_gpu_job_info{instance="c1",pci="a",index="0",job_id="7"}', values: 1x300}
      - {series: 'gresgen_gpu_job_info{instance="c1",pci="a",index="1",job_id="7"}', values: 1x300}
      - {series: 'gresgen_job_info{instance="c1",job_id="8",user="bob"}', values: 1x300}
      - {series: 'gresgen_gpu_job_info{instance="c1",pci="a",index="0",job_id="8"}', values: 1x300}
    alert_rule_test:
      - eval_time: 121m
        alertname: JobLeavesGPUIdle
        exp_alerts:
          - exp_labels: {job_id: "7", user: ann, account: lab, severity: info}
            exp_annotations: {summary: Job 7 of ann (account lab) has left all its GPUs idle for two hours}
          - exp_labels: {job_id: "8", user: bob, severity: info}
            exp_annotations: {summary: Job 8 of bob has left all its GPUs idle for two hours}
