package tests

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/gresgen/gresgen/tests/sim"
)

// headNode has OpenHPC's packages in its repository, and the stand-in libraries that match a pattern.
func headNode(t *testing.T, p packages, library string) *sim.Host {
	h := boot(t, "cpu-only")
	serve(h, p.ohpc+"/*", p.standIns+"/base-*", p.standIns+"/"+library)
	h.Must("sh", "-c", "mkdir /etc/slurm && printf 'ClusterName=x' >/etc/slurm/slurm.conf")
	return h
}

// putWarewulf installs a stand-in for Warewulf 4, whose images are folders.
// 4.5 calls them containers, has no --build, and takes a command's flags for its own unless -- stands twice.
func putWarewulf(h *sim.Host, noun string) {
	h.Put("/usr/local/bin/wwctl", `#!/bin/sh
echo "$*" >>/run/wwctl.log
[ "$1" = `+noun+` ] || exit 1
case $* in
*" show "*) ls -d "/run/$3" ;;
"image exec --build=false $4 -- /usr/bin/dnf -y install $9") dnf -y --installroot="/run/$4" install "$9" ;;
"container exec $3 -- -- /usr/bin/dnf -y install $9") dnf -y --installroot="/run/$3" install "$9" ;;
*" exec "*) exit 1 ;;
esac`)
	h.Must("chmod", "755", "/usr/local/bin/wwctl")
}

func runScript(t *testing.T, p packages) {
	const withHook = "base-1 gresgen-ohpc-1 %sgresgen-slurmd-ohpc-1%s"
	h := headNode(t, p, "rocm-smi-1*")
	script := func(flags string) []string { return words(repo + "/packaging/openhpc/add-gresgen.sh " + flags) }
	h.Must(words("mkdir /run/ww3 /run/ww45 /run/ww46")...)
	h.Expect(2, script("--image ww46"), "needs Warewulf 4's wwctl; nothing was changed")
	putWarewulf(h, "image")
	h.Expect(2, script("--image misspelt"), "no image misspelt")
	h.Expect(2, script("--image ww46 --nvidia --amd-repo"), "nothing was changed")
	equal(t, "the head node after refusals", installed(h, "/")+h.Get("/etc/slurm/gres.conf"), "")

	for range 2 {
		lacks(t, h.Must(script("--image ww46")...), "stands aside")
	}
	equal(t, "the image", installed(h, "/run/ww46"), fmt.Sprintf(withHook, "gresgen-rsmi-ohpc-1 ", " rocm-smi-1"))
	equal(t, "the head node", installed(h, "/"), "base-1 gresgen-ohpc-1")
	equal(t, "slurm.conf", h.Get("/etc/slurm/slurm.conf"), "ClusterName=x\nGresTypes=gpu\n")
	equal(t, "gres.conf", h.Get("/etc/slurm/gres.conf"), include+"\n")
	expectWholeSetUp(t, h, "/run/ww46")

	putWarewulf(h, "container")
	h.Must(script("--image ww45 --amd-repo")...)
	contains(t, installed(h, "/run/ww45"), "gresgen-rocm-release-ohpc-1 gresgen-rsmi-ohpc-1")
	contains(t, h.Get("/run/wwctl.log"), "image build ww46", "container build ww45")

	for _, c := range []struct{ own, gap, says string }{
		{"NodeName=g1 Name=gpu File=/dev/nvidia0 \\", "\n", "On the nodes that they cover, the hook\nstands aside"},
		{"Include gpus.conf", "", "If a Name=gpu line there covers a node"},
	} {
		h.Put("/etc/slurm/gres.conf", c.own)
		h.Expect(0, script("--nvidia --chroot /run/ww3"), c.says, "restart its slurmd")
		equal(t, "a gres.conf with the site's own lines", h.Get("/etc/slurm/gres.conf"), c.own+"\n"+c.gap+include+"\n")
	}
	equal(t, "the image without AMD's GPUs", installed(h, "/run/ww3"), fmt.Sprintf(withHook, "", ""))
}

func expectWholeSetUp(t *testing.T, h *sim.Host, image string) {
	for _, root := range []string{"", image} {
		contains(t, h.Get(root+"/etc/gresgen/conf.d/ohpc.conf"), "usage_dir = /home/gresgen\ndrain = yes\n")
	}
	h.Must("test", "-L", image+daemonEnabled)
	equal(t, "the owner of the records", h.Must(words("stat -c %U /home/gresgen")...), "slurm")
}

// recipeScript turns the recipe's step into a shell script, as OpenHPC's build does.
func recipeScript(t *testing.T) string {
	text := read(t, repo+"/packaging/openhpc/gresgen.md.j2")
	var script strings.Builder
	for _, block := range regexp.MustCompile(`(?s)<!-- ohpc_begin -->\n(.*?)<!-- ohpc_end -->`).FindAllStringSubmatch(text, -1) {
		script.WriteString(block[1])
	}
	return strings.NewReplacer("<!-- ohpc_if_set ", "if (( ", "<!-- ohpc_fi -->", "fi", " -->", " )); then", "```bash", "", "```", "",
		"{{ head_install([", "dnf -y install ", "{{ compute_install([", "dnf -y --installroot=$CHROOT install ", `", "`, `" "`, "]) }}", "",
	).Replace(script.String())
}

func runRecipe(t *testing.T, p packages) {
	h := headNode(t, p, "rocm-smi-*")
	h.Put("/run/recipe.sh", read(t, repo+"/packaging/openhpc/input.local")+recipeScript(t))
	h.Must(words("CHROOT=/run/off bash -eu /run/recipe.sh")...)
	equal(t, "the head node by default", installed(h, "/"), "")
	for choice, want := range map[string]string{
		"rsmi":     "gresgen-rsmi-ohpc-1 gresgen-slurmd-ohpc-1 rocm-smi-1",
		"amd_repo": "gresgen-rocm-release-ohpc-1 gresgen-rsmi-ohpc-1 gresgen-slurmd-ohpc-1 rocm-smi-lib-1",
	} {
		h.Must(words("enable_gresgen=1 enable_gresgen_" + choice + "=1 CHROOT=/run/" + choice + " bash -eu /run/recipe.sh")...)
		equal(t, "the image with "+choice, installed(h, "/run/"+choice), "base-1 gresgen-ohpc-1 "+want)
		expectWholeSetUp(t, h, "/run/"+choice)
	}
	equal(t, "the head node", installed(h, "/"), "base-1 gresgen-ohpc-1")
	equal(t, "Slurm's files", strings.Join(words(h.Get("/etc/slurm/slurm.conf")+h.Get("/etc/slurm/gres.conf")), " "),
		"ClusterName=x GresTypes=gpu "+include)
}
