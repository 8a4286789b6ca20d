package dl

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
)

// FindRSMI looks in $ROCM_PATH, then in each ROCm release from the newest, then on the loader's path.
// root is "" except in tests.
func FindRSMI(root, explicit string) Search {
	return Find("librocm_smi64.so", explicit, append(rocmDirs(root), LoaderDirs(root)...))
}

// FindHIP looks where FindRSMI does, but first in LD_LIBRARY_PATH, as a user's program would.
func FindHIP(root string) Search {
	return Find("libamdhip64.so", "", slices.Concat(LibraryPath(), rocmDirs(root), LoaderDirs(root)))
}

// FindCUDA looks on the loader's path, for the name that comes with the driver.
func FindCUDA(root string) Search { return Find("libcuda.so.1", "", LoaderDirs(root)) }

func rocmDirs(root string) []string {
	var prefixes []string
	for _, pattern := range []string{"/opt/rocm-*", "/opt/rocm/core-*"} {
		matches, _ := filepath.Glob(root + pattern) // The patterns are valid.
		prefixes = append(prefixes, matches...)
	}
	prefixes = append(prefixes, root+"/opt/rocm")
	// The release comes from the installation, since neither the soname nor the library's own version gives it.
	release := map[string]string{}
	for _, prefix := range prefixes {
		version, _ := os.ReadFile(prefix + "/.info/version")
		resolved, _ := filepath.EvalSymlinks(prefix)
		release[prefix] = cmp.Or(string(version), filepath.Base(resolved))
	}
	slices.SortStableFunc(prefixes, func(a, b string) int { return CompareVersions(release[b], release[a]) })
	if prefix := os.Getenv("ROCM_PATH"); prefix != "" {
		prefixes = slices.Insert(prefixes, 0, prefix)
	}
	var dirs []string
	for _, prefix := range prefixes {
		dirs = append(dirs, prefix+"/lib", prefix+"/lib64")
	}
	return dirs
}

// FindNVML looks on the loader's path. The unversioned name is often CUDA's stub, so it is skipped.
func FindNVML(root, explicit string) Search {
	return Find("libnvidia-ml.so.1", explicit, LoaderDirs(root))
}
