package fileio

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"
	"time"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func TestReadHoweverItWasSaved(t *testing.T) {
	for saved, want := range map[string]Contents{
		"":                      {},
		"a\r\nb":                {Text: "a\nb"},
		"a\rb":                  {Text: "a\nb", HadBareCR: true},
		"\xef\xbb\xbfa":         {Text: "a", HadBOM: true},
		"\xff\xfea\x00\n\x00":   {Text: "a\n", HadBOM: true},
		"\xfe\xff\x00a\x00\xe9": {Text: "aé", HadBOM: true},
	} {
		if got, err := ReadFrom("f", strings.NewReader(saved), 1); err != nil || got != want {
			t.Errorf("%q: got %+v, %v", saved, got, err)
		}
	}
	for size, tooLarge := range map[int]bool{1 << 20: false, 1<<20 + 1: true} {
		if _, err := ReadFrom("f", strings.NewReader(strings.Repeat("a", size)), 1); errors.As(err, new(*TooLargeError)) != tooLarge {
			t.Errorf("%d bytes: %v", size, err)
		}
	}
}

func TestWriteReplacesOnlyWhatDiffers(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"same", "other", "renewed", ".same123"} {
		must(t, os.WriteFile(dir+"/"+name, []byte("old"), 0o600))
	}
	changed, err := Write(dir, File{Name: "same", Content: []byte("old")}, File{Name: "other", Content: []byte("new")},
		File{Name: "renewed", Content: []byte("old"), Renew: true}, File{Name: "added"})
	if err != nil || !slices.Equal(changed, []string{"other", "renewed", "added"}) {
		t.Errorf("got %v, %v", changed, err)
	}
	entries, listErr := os.ReadDir(dir)
	info, statErr := os.Stat(dir + "/other")
	other, readErr := Read(dir+"/other", 1)
	must(t, listErr, statErr, readErr)
	if len(entries) != 4 || info.Mode() != 0o644 || other.Text != "new" {
		t.Errorf("got %v, mode %s, %q", entries, info.Mode(), other.Text)
	}
}

func TestWriteChangesNothingIfAFileCannotBeWritten(t *testing.T) {
	dir := t.TempDir()
	_, err := Write(dir, File{Name: "first"}, File{Name: strings.Repeat("x", 300)})
	if entries, _ := os.ReadDir(dir); err == nil || len(entries) > 0 {
		t.Errorf("got %v, and the folder has %v", err, entries)
	}
}

func TestLock(t *testing.T) {
	dir := t.TempDir()
	release, err := Lock(t.Context(), dir, 0)
	must(t, err)
	if _, err := Lock(t.Context(), dir, time.Millisecond); !errors.Is(err, ErrLocked) {
		t.Errorf("while it is held: %v", err)
	}
	release()
	release, err = Lock(t.Context(), dir, 0)
	must(t, err)
	release()
	if _, err := Lock(t.Context(), dir+"/nothing", 0); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing file: %v", err)
	}
}

func TestSameFollowsLinks(t *testing.T) {
	dir := t.TempDir()
	must(t, os.WriteFile(dir+"/a", nil, 0o600), os.WriteFile(dir+"/b", nil, 0o600), os.Symlink(".", dir+"/link"))
	for paths, want := range map[[2]string]bool{{"/a", "/link/a"}: true, {"/x", "/./x"}: true, {"/a", "/b"}: false, {"/x", "/y"}: false} {
		if got := Same(dir+paths[0], dir+paths[1]); got != want {
			t.Errorf("%v: got %t", paths, got)
		}
	}
}

func TestObjection(t *testing.T) {
	for _, c := range []struct {
		name                      string
		grandparent, parent, file fs.FileMode
		owner, group              int
		want                      string
	}{
		{"root's own", 0o755, 0o755, 0o644, 0, 0, ""},
		{"a user's", 0o755, 0o755, 0o644, 1, 0, "does not belong to root"},
		{"root's group can write", 0o755, 0o755, 0o664, 0, 0, ""},
		{"another group can write", 0o755, 0o755, 0o664, 0, 1, "others can write"},
		{"an open folder above", 0o777, 0o755, 0o644, 0, 0, "others can write"},
		{"a sticky folder above", 0o777 | fs.ModeSticky, 0o755, 0o644, 0, 0, ""},
		{"in a sticky folder", 0o755, 0o777 | fs.ModeSticky, 0o644, 0, 0, "others can write"},
	} {
		dir := t.TempDir()
		path := dir + "/parent/file"
		must(t, MakeDir(dir+"/parent"), os.WriteFile(path, nil, 0o600),
			os.Chmod(dir, c.grandparent), os.Chmod(dir+"/parent", c.parent), os.Chmod(path, c.file))
		if os.Geteuid() == 0 {
			must(t, os.Chown(path, c.owner, c.group))
		} else {
			c.want = "" // Only root needs protection.
		}
		if got := Objection(path); !strings.Contains(got, c.want) || c.want == "" && got != "" {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}
