package doctor

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/node/render"
	"github.com/gresgen/gresgen/tests/sim"
)

func TestDeviceFiles(t *testing.T) {
	const missing os.FileMode = 0
	for _, c := range []struct {
		name string
		mode os.FileMode
		want []string
	}{
		{"open to all", 0o666, []string{"ok  ", "2 files, open to all users"}},
		{"open to a group", 0o660, []string{"warn", "/a, ", "/b: mode 0660", "group "}},
		{"only readable", 0o644, []string{"FAIL", "mode 0644", "ordinary users"}},
		{"missing", missing, []string{"FAIL", "[no-device-file]"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			dir := t.TempDir()
			// The runtime does not count the first, so its file does not matter.
			n := &gres.Node{LeftOut: []gres.GPU{{RuntimeIndex: -1, Files: []string{dir + "/unused"}}}}
			for i, name := range []string{"a", "b"} {
				file := filepath.Join(dir, name)
				n.GPUs = append(n.GPUs, gres.GPU{Vendor: gres.Intel, RuntimeIndex: i, Files: []string{file}})
				if c.mode == missing {
					continue
				}
				err := errors.Join(os.WriteFile(file, nil, 0), os.Chmod(file, c.mode))
				if os.Getegid() == 0 { // Ordinary users are not in root's group.
					err = errors.Join(err, os.Chown(file, 0, 44))
				}
				if err != nil {
					t.Fatal(err)
				}
			}
			sim.Match(t, Report{Steps: []Step{Doctor{Live: true}.deviceFiles(n)}}.Text(render.Style{}), append(c.want, "!unused")...)
		})
	}
}
