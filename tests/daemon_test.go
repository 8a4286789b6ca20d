package tests

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/gresgen/gresgen/tests/sim"
)

func TestDaemonAsAService(t *testing.T) {
	t.Parallel()
	sim.Need(t, "promtool", "curl")
	h := boot(t, "mi210")
	h.Put(settings, "interval = 100ms\ntextfile = "+metricsFile)
	h.Must("gresgen", "accept")
	wait := startDaemon(h, "--listen", "127.0.0.1:9842")
	h.Expect(2, words("gresgen daemon"), "already running")
	get := words("curl -sS --noproxy * -w %{http_code}")
	h.Expect(0, append(get, "http://127.0.0.1:9842/metrics"), "gresgen_gpus_expected 4", "gresgen_gpus_present 4",
		`gresgen_gpu_temperature_celsius{pci="0000:14:00.0"} 43.5`, `gresgen_gpu_power_watts{pci="0000:14:00.0"} 88`,
		`gresgen_gpu_ecc_errors_total{block="xgmi_wafl",kind="deferred",pci="0000:14:00.0"} 0`)
	h.Expect(0, append(get, "-XPOST", "http://127.0.0.1:9842/metrics"), "405")
	h.Remove(sim.PCI(sim.Address(0), ""))
	h.AwaitFile(metricsFile, `gresgen_finding{cause="gpu-lost",pci="0000:14:00.0",severity="error"} 1`)
	contains(t, h.Get(metricsFile), `gresgen_gpu_healthy{pci="0000:14:00.0"} 0`, `gresgen_gpu_healthy{pci="0000:30:00.0"} 1`,
		"gresgen_gpus_present 3")
	h.Must("sh", "-c", "promtool check metrics <"+metricsFile)

	h.Put(settings, "intervall = 1s")
	h.Must("pkill", "-HUP", "-x", "gresgen")
	h.AwaitFile(daemonLog, "the old ones stay: "+settings+":1")
	awaitPasses(h, 1)
	h.Put(settings, "interval = 50ms\ntextfile = /run/other.prom")
	h.Must("pkill", "-HUP", "-x", "gresgen")
	h.AwaitFile("/run/other.prom", "gresgen_gpus_present")
	h.Stop("TERM", "gresgen")
	if code := wait(); code != 0 {
		t.Errorf("exit %d on SIGTERM", code)
	}
}

func TestAlertRules(t *testing.T) {
	t.Parallel()
	sim.Need(t, "promtool")
	contains(t, run(t, repo+"/packaging/prometheus", "promtool", "check", "rules", "alerts.yml"), "SUCCESS")
	contains(t, run(t, repo+"/packaging/prometheus", "promtool", "test", "rules", "alerts_test.yml"), "SUCCESS")
}

func TestDaemonInAHostileSpot(t *testing.T) {
	t.Parallel()
	sim.Need(t, "curl", "bash")
	h := boot(t, "mi210")
	h.Mkdir("/var/lib/gresgen")
	h.Must(words("mount -t tmpfs -o ro none /var/lib/gresgen")...)
	h.Put("/run/hung.conf", "")
	h.Block("/run/hung.conf")
	h.Put(settings, "interval = 20ms\nslurm_timeout = 20ms\nslurm_conf = /run/hung.conf\ntextfile = "+metricsFile)
	h.Start(daemonLog, words("prlimit --nofile=128 gresgen daemon --listen 127.0.0.1:9842")...)
	awaitPasses(h, 40)
	contains(t, h.Get(daemonLog), "read-only file system", "hung.conf: timed out")
	if threads := strings.Fields(h.Must("sh", "-c", "ls /proc/$(pgrep -x gresgen)/task")); len(threads) > 24 {
		t.Errorf("%d threads: blocked reads pile up", len(threads))
	}

	h.Start("/run/clients.log", "bash", "-c",
		`for i in $(seq 300); do exec {fd}<>/dev/tcp/127.0.0.1/9842; printf 'GET /met' >&$fd; done; echo all open; sleep 600`)
	h.AwaitFile("/run/clients.log", "all open")
	awaitPasses(h, 2)
	h.Expect(0, words("curl -sS --noproxy * http://127.0.0.1:9842/metrics"), "gresgen_last_pass_success 1", "gresgen_gpus_present 4")
	lacks(t, h.Get(daemonLog), "too many open files")
}

func TestDashboardQueries(t *testing.T) {
	t.Parallel()
	sim.Need(t, "prometheus", "promtool")
	var dashboard struct {
		Panels []struct {
			Title   string
			Targets []struct{ Expr string }
		}
	}
	err := json.Unmarshal([]byte(read(t, repo+"/packaging/grafana/gresgen.json")), &dashboard)
	if err != nil || len(dashboard.Panels) == 0 {
		t.Fatal(err)
	}
	h := boot(t, "mi250x")
	h.Put(settings, "interval = 100ms\nusage_interval = 100ms\ntextfile = "+metricsFile)
	h.Put("/run/slurm.conf", "NodeName=c1 Gres=gpu:8,shard:16")
	for i := range 2 {
		h.Put(sim.PCI(sim.Address(i), "gpu_busy_percent"), "0")
	}
	// GPUs 0 and 1 are idle, and three jobs share the first.
	for _, job := range [][3]string{{"5", "ann", "0,1"}, {"6", "ann", "0"}, {"7", "bob", "0,3"}} {
		h.Must("SLURM_JOB_ID="+job[0], "SLURM_JOB_USER="+job[1], "SLURM_JOB_ACCOUNT=lab", "SLURM_JOB_GPUS="+job[2],
			"gresgen", "prolog", "--slurm-conf", "/run/slurm.conf")
	}
	shows := map[string][]string{
		"Nodes out of service": {`phase="drained", why="amdgpu-fatal `},
		"GPUs held by jobs":    {"{} => 3 "},
		"Mean use of each job": {`{job_id="5"} => 0 `, `{job_id="7"} => 0.125 `},
		"Idle GPUs by job": {`{account="lab", job_id="5", user="ann"} => 2 `, `{account="lab", job_id="6", user="ann"} => 1 `,
			`{account="lab", job_id="7", user="bob"} => 1 `},
		"Idle GPUs by user": {`{user="ann"} => 2 `, `{user="bob"} => 1 `},
	}
	h.Put("/var/lib/gresgen/state.json", `{"version":3,"life":{"phase":"drained"}}`) // There is no controller to drain it.
	h.Log("amdgpu " + sim.Address(2) + ": amdgpu: GPU reset(1) failed")
	startDaemon(h, "--listen", "127.0.0.1:9842")
	h.AwaitFile(metricsFile, "drain_action")
	h.Must("sh", "-c", "promtool check metrics <"+metricsFile)
	h.Put("/run/prometheus.yml",
		"scrape_configs:\n- job_name: gresgen\n  scrape_interval: 1s\n  static_configs:\n  - targets: ['127.0.0.1:9842']")
	h.Start("/run/prometheus.log",
		words("prometheus --config.file=/run/prometheus.yml --storage.tsdb.path=/run/tsdb --web.listen-address=127.0.0.1:9090")...)
	query := func(expr string) []string { return words("promtool query instant http://127.0.0.1:9090", expr) }
	h.AwaitOutput("=> 8 ", query("gresgen_gpus_present")...)
	allNodesSooner := strings.NewReplacer("$node", ".*", ">= 600", ">= 1") // The test cannot wait for ten idle minutes.
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			for _, want := range append(shows[panel.Title], "=>") {
				// A scrape that is late empties every query until the next one.
				h.Await(want, func() string {
					return "the panel " + panel.Title + " shows: " + h.Must(query(allNodesSooner.Replace(target.Expr))...)
				})
			}
		}
		delete(shows, panel.Title)
	}
	if len(shows) > 0 {
		t.Errorf("the dashboard lacks these panels: %v", shows)
	}
}

func TestDoctorShowsTheSetUp(t *testing.T) {
	t.Parallel()
	h := boot(t, "mi210")
	installScripts(h)
	h.Put(settings, "source = kernel\ndrain = yes\ninterval = 100ms\ntextfile = "+metricsFile)
	cluster(h, prologLine, epilogLine, "PrologFlags=Alloc")
	h.Expect(0, words("gresgen doctor"), "draining   half on", "no daemon runs", "returning  off", "[no-effect]")
	startDaemon(h, "--undrain")
	for _, user := range []string{"0", "65534"} {
		out := h.Run("setpriv", "--reuid", user, "gresgen", "doctor").Out
		sim.Match(t, out, "draining   on", "returning  on", "records    on", "mail       off", "metrics    on", "![no-effect]")
	}
	h.Expect(0, words("gresgen doctor --format json"), `{"name":"draining","state":"on","detail":"by the daemon"`)
	h.Replace(sim.SlurmDir+"/slurm.conf", epilogLine, "Epilog=/usr/libexec/gresgen/epilog")
	h.Expect(1, words("gresgen doctor"), "FAIL  set-up", "Epilog leads to /usr/libexec/gresgen/epilog")
}
