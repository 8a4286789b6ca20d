package tests

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/gresgen/gresgen/tests/sim"
)

// A page's examples run in order on a simulated node, under systemd:
//
//	<!-- node: FIXTURE -->       starts a new node for the examples that follow
//	<!-- cluster: up -->         declares the node, starts Slurm with the fragment, and runs `gresgen accept`
//	<!-- hardware: FIXTURE -->   gives the running node that fixture's AMD GPUs
//	<!-- reboot: FILE -->        waits until the RebootProgram has made the file, and plays a new boot
//	<!-- given: COMMAND -->      is a step that the reader does not need to see
//	a conf block                 is added to the file that its first line names
//	a console block              runs each "$ " line; the lines below it must be printed, and ... is any text
var (
	example     = regexp.MustCompile("(?s)<!-- (node|cluster|hardware|reboot|given): (.*?) -->|```(conf|console)\n(.*?)```")
	startSlurmd = regexp.MustCompile(`restart .*slurmd|slurmd -Z`)
	registered  = regexp.MustCompile(`^(idle|drained)\|gpu`)
)

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func pages(t *testing.T) []string { return append(globbed(t, repo+"/docs/*.md"), repo+"/README.md") }

func TestExamplesInTheManual(t *testing.T) {
	t.Parallel()
	for _, path := range pages(t) {
		const start = "<!-- node: "
		parts := strings.Split(read(t, path), start)
		if example.MatchString(parts[0]) {
			t.Errorf("%s has an example before its first node", path)
		}
		for _, part := range parts[1:] {
			t.Run(filepath.Base(path), func(t *testing.T) {
				t.Parallel()
				runExamples(t, start+part)
			})
		}
	}
}

func runExamples(t *testing.T, text string) {
	var h *sim.Host
	for _, m := range example.FindAllStringSubmatch(text, -1) {
		switch kind, body := m[1]+m[3], m[2]+m[4]; kind {
		case "node":
			h = readersNode(t, body, !strings.Contains(text, "$ make install"))
		case "cluster":
			h.Put(settings, "source = kernel\nrecheck = 0")
			transcript(t, h, "$ (echo GresTypes=gpu; gresgen detect --format node) >>/etc/slurm/slurm.conf\n"+
				"$ echo "+include+" >/etc/slurm/gres.conf\n$ systemctl restart slurmctld slurmd\n$ gresgen accept")
		case "hardware":
			h.AddAMD(sim.Fixtures[body]())
		case "reboot":
			h.AwaitOutput("exit 0", "test", "-e", body)
			h.Must("systemctl", "stop", "slurmd")
			newBoot(h, "/run/boot")
			h.Replace("/etc/default/slurmd", "SLURMD_OPTIONS=", "SLURMD_OPTIONS=-b ")
			registerLate(h, func() { h.Must("systemctl", "start", "slurmd") })
			h.AwaitState("drained|gpu")
		case "given":
			transcript(t, h, "$ "+body)
		case "conf":
			addToFile(h, body)
		case "console":
			transcript(t, h, body)
		}
	}
}

// readersNode has a copy of the checkout, and Slurm's units and files without any node declared.
func readersNode(t *testing.T, fixture string, preinstalled bool) *sim.Host {
	sim.Need(t, "make", "systemd-tmpfiles")
	h := withBareSlurm(t, sim.Fixtures[fixture]())
	h.Must("sh", "-c",
		`mkdir /run/work && cd "$0" && cp -r Makefile go.* cmd examples gres internal packaging rpm rsmi slurmconf /run/work`, repo)
	for _, name := range []string{"GOCACHE", "GOMODCACHE"} {
		h.Env = append(h.Env, name+"="+strings.TrimSpace(run(t, repo, "go", "env", name)))
	}
	linkUnits(t, h, "/usr/local")
	if preinstalled {
		h.Must("install", binDir+"/gresgen", "/usr/local/bin")
		h.Must("mkdir", "-p", filepath.Dir(settings), "/usr/libexec")
		h.Must(words("make -C /run/work install-systemd")...)
		h.Must("cp", "-rT", repo+"/packaging/slurm", "/usr/libexec/gresgen")
	}
	return h
}

func withBareSlurm(t *testing.T, n sim.Node) *sim.Host {
	h := sim.BootSystemd(t, n)
	h.Configure("")
	h.Replace(sim.SlurmDir+"/slurm.conf", "GresTypes=gpu\n", "")
	h.Must("ln", "-s", sim.SlurmDir, "/etc/slurm")
	slurmctld, _ := exec.LookPath("slurmctld") // Configure has found it.
	h.Put("/run/units/slurmctld.service",
		"[Unit]\nBefore=slurmd.service\n[Service]\nEnvironment=SLURM_CONF=/etc/slurm/slurm.conf\nExecStart="+slurmctld+" -D -i")
	h.StartMunge()
	return h
}

func addToFile(h *sim.Host, block string) {
	name, lines, _ := strings.Cut(strings.TrimPrefix(block, "# "), "\n")
	path := sim.SlurmDir + "/" + name
	if name == "gresgen.conf" {
		path = settings
	}
	h.Put(path, lines+h.Get(path))
}

func transcript(t *testing.T, h *sim.Host, block string) {
	t.Helper()
	for _, step := range strings.Split("\n"+block, "\n$ ")[1:] {
		command, shown, _ := strings.Cut(step, "\n")
		printed := h.Expect(0, []string{"sh", "-c", "PATH=/run/bin:$PATH; cd /run/work && " + command}).String()
		for line := range strings.Lines(shown) {
			pattern := strings.ReplaceAll(regexp.QuoteMeta(strings.TrimSpace(line)), `\.\.\.`, ".*")
			if !regexp.MustCompile(`(?m)^ *` + pattern + `$`).MatchString(printed) {
				t.Errorf("%s does not print\n%s\nbut\n%s", command, line, printed)
			}
		}
		if strings.Contains(command, "restart slurmctld") {
			h.AwaitOutput("is UP", "scontrol", "ping")
		}
		if startSlurmd.MatchString(command) {
			h.Await("true", func() string {
				state := h.State()
				return fmt.Sprint(registered.MatchString(state), " ", state)
			})
		}
		if strings.Contains(command, "State=RESUME") {
			h.AwaitState("idle|")
		}
	}
}

func TestLinksInTheManual(t *testing.T) {
	for _, path := range pages(t) {
		for _, m := range regexp.MustCompile(`\]\(([^)#:]*)(?:#([^)]*))?\)`).FindAllStringSubmatch(read(t, path), -1) {
			target := path
			if m[1] != "" {
				target = filepath.Join(filepath.Dir(path), m[1])
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", path, err)
			} else if m[2] != "" &&
				!strings.Contains(strings.ReplaceAll(strings.ToLower(read(t, target)), "-", " "),
					"# "+strings.ReplaceAll(m[2], "-", " ")+"\n") {
				t.Errorf("%s: %s has no heading %s", path, m[1], m[2])
			}
		}
	}
}

// Each name in the code has to be in the pages that list its kind.
func TestManualIsComplete(t *testing.T) {
	for _, c := range []struct{ sources, pattern, pages string }{
		{"internal/health/metrics", `s\.(?:send|known)\("(\w+)"`, "docs/reference.md"},
		{"cmd/gresgen", `Use: +"(\w+)`, "docs/reference.md packaging/man/gresgen.1"},
		{"cmd/gresgen", `[fF]lags(?:\(\))?\.(?:Bool|String|Func|Var)\w*\((?:&?[\w.]+, )?"([a-z-]+)"`,
			"docs/reference.md packaging/man/gresgen.1"},
		{"cmd/gresgen", `(?m)^\t"([a-z-]+)": +"`, "docs/reference.md packaging/man/gresgen.1"},
		{"internal/config", `(?m)^\s+"([a-z_]+)": +(?:\{|\w+\()`, "docs/reference.md packaging/gresgen.conf packaging/man/gresgen.conf.5"},
	} {
		var code strings.Builder
		for _, dir := range words(c.sources) {
			for _, path := range globbed(t, repo+"/"+dir+"/*.go") {
				if !strings.HasSuffix(path, "_test.go") {
					code.WriteString(read(t, path))
				}
			}
		}
		names := regexp.MustCompile(c.pattern).FindAllStringSubmatch(code.String(), -1)
		if len(names) < 10 {
			t.Errorf("%s finds only %q", c.pattern, names)
		}
		for _, page := range words(c.pages) {
			content := strings.ReplaceAll(read(t, repo+"/"+page), `\-`, "-") // A man page escapes its hyphens.
			for _, name := range names {
				if !regexp.MustCompile(`\b` + name[1] + `\b`).MatchString(content) {
					t.Errorf("%s lacks %s", page, name[1])
				}
			}
		}
	}
}
