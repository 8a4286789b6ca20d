package dl

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/gresgen/gresgen/internal/fileio"
)

// Search is the outcome of looking for a library.
type Search struct {
	Found []string // best first
	Tried []string
	// Untrusted holds files that root must not load, each with the reason.
	Untrusted []Refusal
}

// Refusal is a library that another user could have replaced.
type Refusal struct{ Path, Reason string }

// Find looks for name and name.N in dirs. If explicit, a file or a folder, is given, it looks only there and trusts it.
func Find(name, explicit string, dirs []string) Search {
	var s Search
	if explicit != "" {
		path, _ := filepath.Abs(explicit) // dlopen would search for a bare name.
		if info, err := os.Stat(path); err != nil {
			return Search{Tried: []string{explicit}}
		} else if !info.IsDir() {
			return Search{Found: []string{path}, Tried: []string{explicit}}
		}
		dirs = []string{path, path + "/lib"}
	}
	seen := map[string]bool{}
	for _, dir := range dirs {
		resolved, err := filepath.EvalSymlinks(dir)
		if !filepath.IsAbs(dir) || seen[cmp.Or(resolved, dir)] {
			continue
		}
		seen[cmp.Or(resolved, dir)] = true
		s.Tried = append(s.Tried, filepath.Join(dir, name+"*"))
		if err != nil {
			continue
		}
		for _, path := range sonames(dir, name) {
			target, err := filepath.EvalSymlinks(path)
			if err != nil || seen[target] {
				continue
			}
			seen[target] = true
			// Only the resolved path is loaded, so it does not matter who can write the links.
			if reason := fileio.Objection(target); explicit == "" && reason != "" {
				s.Untrusted = append(s.Untrusted, Refusal{target, reason})
			} else {
				s.Found = append(s.Found, target)
			}
		}
	}
	return s
}

// sonames lists the library's names in a folder: the unversioned link, then the highest version first.
// It reads the bare names, since a sorted listing of a system folder takes milliseconds.
func sonames(dir, name string) []string {
	f, err := os.Open(dir)
	if err != nil {
		return nil
	}
	defer f.Close()
	names, _ := f.Readdirnames(-1) // A partial listing will do.
	var paths []string
	for _, entry := range names {
		if version, ok := strings.CutPrefix(entry, name); ok && strings.Trim(version, ".0123456789") == "" {
			paths = append(paths, filepath.Join(dir, entry))
		}
	}
	slices.SortFunc(paths, func(a, b string) int {
		return cmp.Or(compareBool(filepath.Base(b) == name, filepath.Base(a) == name), CompareVersions(b, a))
	})
	return paths
}

func compareBool(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return 1
	}
	return -1
}

var number = regexp.MustCompile(`[0-9]+`)

// CompareVersions orders two strings by the numbers in them.
func CompareVersions(a, b string) int {
	return slices.CompareFunc(number.FindAllString(a, -1), number.FindAllString(b, -1), func(x, y string) int {
		m, _ := strconv.Atoi(x) // Too long a number counts as the largest.
		n, _ := strconv.Atoi(y)
		return cmp.Compare(m, n)
	})
}

// multiarch is Debian's name for each platform's library folder.
var multiarch = map[string]string{"amd64": "x86_64-linux-gnu", "arm64": "aarch64-linux-gnu"}

// LibraryPath returns the folders of LD_LIBRARY_PATH.
func LibraryPath() []string { return filepath.SplitList(os.Getenv("LD_LIBRARY_PATH")) }

// LibraryPathFor returns the LD_LIBRARY_PATH with which a child loads a library. It ends with the library's own folder, which has
// what the library needs in turn. For root it has no folder that others can write.
func LibraryPathFor(library string) string {
	dirs := slices.DeleteFunc(LibraryPath(), func(dir string) bool {
		resolved, err := filepath.EvalSymlinks(dir)
		return os.Geteuid() == 0 && (err != nil || !filepath.IsAbs(dir) || fileio.Objection(resolved+"/.") != "")
	})
	for i, dir := range dirs {
		resolved, _ := filepath.EvalSymlinks(dir) // Others may be able to change a link.
		dirs[i] = cmp.Or(resolved, dir)
	}
	return strings.Join(append(dirs, filepath.Dir(library)), ":")
}

// LoaderDirs returns the folders that the dynamic loader searches, under root.
func LoaderDirs(root string) []string {
	dirs := LibraryPath()
	files, _ := filepath.Glob(root + "/etc/ld.so.conf.d/*.conf") // The pattern is valid.
	for _, file := range append([]string{root + "/etc/ld.so.conf"}, files...) {
		content, _ := os.ReadFile(file) // The loader skips an unreadable file too.
		for line := range strings.Lines(string(content)) {
			if dir, _, _ := strings.Cut(line, "#"); strings.HasPrefix(strings.TrimSpace(dir), "/") {
				dirs = append(dirs, root+strings.TrimSpace(dir))
			}
		}
	}
	for _, dir := range []string{"/usr/lib64", "/lib64", "/usr/lib/" + multiarch[runtime.GOARCH], "/usr/lib", "/lib"} {
		dirs = append(dirs, root+dir)
	}
	return dirs
}
