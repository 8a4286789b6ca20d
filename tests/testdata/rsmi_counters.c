/* Prints the first GPU's accumulators, as rocm-smi-lib reads them. */
#include <inttypes.h>
#include <rocm_smi/rocm_smi.h>
#include <stdio.h>

int main(void)
{
	static rsmi_gpu_metrics_t m;

	if (rsmi_init(0) || rsmi_dev_gpu_metrics_info_get(0, &m))
		return 1;
	printf("%" PRIu64 " %u %u", m.energy_accumulator, m.gfx_activity_acc, m.mem_activity_acc);
	if (m.common_header.content_revision >= 6)
		printf(" %" PRIu64 " %" PRIu64 " [%" PRIu64 " %" PRIu64 "] %" PRIu64 " %" PRIu64, m.accumulation_counter, m.ppt_residency_acc,
		       m.socket_thm_residency_acc, m.hbm_thm_residency_acc, m.xcp_stats[0].gfx_busy_acc[0], m.xcp_stats[1].gfx_busy_acc[1]);
	return 0;
}
