package main

import (
	"strings"
	"testing"
)

func TestSettings(t *testing.T) {
	from := snapshotOf(t, "mi210")
	detect := func(content string, args ...string) result {
		return gresgen("",
			append([]string{"detect", "--from", from, "--config", write(t, t.TempDir(), "gresgen.conf", content)}, args...)...)
	}
	const clean = "exclude = 0000:68:00.0\nshards = 2\nfeatures = ib, liquid\ncores = no\n[types]\nmi210 = MI210\n"
	want := detect(clean).expect(t, 0, "Gres=gpu:MI210:3,shard:6 Features=amd,gfx90a,vram64g,ib,liquid", "renderD128 Links=-1,1,1 ")
	for name, content := range map[string]string{
		"CRLF and BOM": "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"tabs":         strings.ReplaceAll(clean, " ", "\t"),
		"case":         strings.NewReplacer("exclude", "Exclude", "no", "NO", "types", " Types ", "mi210", "MI210").Replace(clean),
		"comments":     "; Настройки\n\n" + strings.ReplaceAll(clean, "\n", "  # 設定 \\\n\n  "),
		"quotes":       strings.NewReplacer("= ", `="`, "]\n", "]\n", "\n", "\"\n").Replace(clean),
	} {
		if got := detect(content); got != want {
			t.Errorf("%s:\n%s", name, got)
		}
	}
	for content, says := range map[string]string{
		"\n\nsorce = kernel":               `gresgen.conf:3: unknown key "sorce"; the nearest is "source"`,
		"drain":                            `gresgen.conf:1: "drain" is not key = value`,
		"drain = maybe":                    "gresgen.conf:1: drain = maybe: must be yes or no",
		"[health]\ndrain = yes":            "gresgen.conf:1: unknown section",
		"timeout = -1s":                    "must be a time",
		"features = a$b":                   `cannot contain "a$b"`,
		"[types]\nmi210 = a b":             "gresgen.conf:2: mi210 = a b: must be a word",
		"[types]\nmi210 = 8k":              "must be a word",
		"[types]\ndrian = yes":             `gresgen.conf:2: unknown key "drian"; the nearest is "drain"`,
		"[types]\nexclud = renderD131":     `unknown key "exclud"`,
		"exclude = renderD131; renderD130": "gresgen.conf:1: exclude: a semicolon starts a comment",
		"exclude = 68:00.0 ; 4c:00.0":      "a semicolon starts a comment",
		"slurm_release = 24":               "a release such as 24.11",
		"exclude = renderD128":             "set force_exclude = yes",
		strings.Repeat("#\n", 1<<20+1):     "larger than the limit of 1 MiB",
	} {
		detect(content).expect(t, exitUsage, says)
	}
	detect("exclude = renderD128\nforce_exclude = yes").expect(t, 0, "error: 0000:14:00.0: is left out", "gpu:mi210:3")
	for _, line := range []string{"exclude = 00000000:68:00.0", "exclude = 0000:68:00", "exclude = renderD131 ; its fan is broken",
		"exclude = renderD131 # a; b"} {
		detect(line).expect(t, 0, "gpu:mi210:3")
	}
	detect("[types]\ntitan_xp = txp").expect(t, 0)
	detect("node_name = a", "--node-name", "b").expect(t, 0, "NodeName=b ")
	gresgen("", "detect", "--from", snapshotOf(t, "integrated-first"), "--config", write(t, t.TempDir(), "x", "include = 14:00.0")).
		expect(t, 0, "gpu:gfx1036_164e:1,gpu:w7900:1")

	dir := t.TempDir()
	write(t, dir, "conf.d/20-b.conf", "features = second")
	write(t, dir, "conf.d/10-a.conf", "features = first")
	write(t, dir, "conf.d/30-c.conf.rpmsave", "nonsense")
	gresgen("", "detect", "--from", from, "--config", write(t, dir, "gresgen.conf", "features = main")).expect(t, 0, "vram64g,second\n")
}

func TestUsage(t *testing.T) {
	for command, says := range map[string]string{
		"detct": "detect", "detect now": "unknown command", "detect --format svg": "choose from text, gres",
		"topo --timeout soon":        "--timeout soon: must be a time",
		"detect --from /nonexistent": "no such file", "detect --config /nonexistent": "no such file",
		"detect --log-format xml": "text or json",
		"apply --from x":          "needs --dir", "detect --node-name a,b": "one node's name",
	} {
		gresgen("", strings.Fields(command)...).expect(t, exitUsage, says)
	}
	gresgen("", "detect", "--log-format", "json", "--from", snapshotOf(t, "integrated-last")).
		expect(t, 0, `{"code":"integrated","level":"warning"`)
}
