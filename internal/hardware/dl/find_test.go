package dl

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestFindRSMITakesTheNewestFirst(t *testing.T) {
	root := t.TempDir()
	want := []string{
		"/home/rocm/lib/librocm_smi64.so.5",
		"/opt/rocm/core-10.0/lib/librocm_smi64.so.1",
		"/opt/rocm-7.0.2/lib/librocm_smi64.so.1.0",
		"/opt/rocm-6.10.0/lib/librocm_smi64.so.7",
		"/opt/rocm-6.2.4/lib/librocm_smi64.so",
		"/site/lib/librocm_smi64.so.6",
		"/usr/lib64/librocm_smi64.so.1",
	}
	for _, path := range append([]string{"/etc/ld.so.conf.d/site.conf", "/usr/lib64/librocm_smi64.so.1.debug"}, want...) {
		err := errors.Join(os.MkdirAll(filepath.Dir(root+path), 0o755), os.WriteFile(root+path, []byte("/site/lib # ours\n"), 0o644))
		if err != nil {
			t.Fatal(err)
		}
	}
	if err := os.Symlink("librocm_smi64.so.1.0", root+"/opt/rocm-7.0.2/lib/librocm_smi64.so"); err != nil {
		t.Fatal(err)
	}
	t.Setenv("ROCM_PATH", root+"/home/rocm")
	t.Setenv("LD_LIBRARY_PATH", ":.")
	var got []string
	for _, path := range FindRSMI(root, "").Found {
		got = append(got, strings.TrimPrefix(path, root))
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
