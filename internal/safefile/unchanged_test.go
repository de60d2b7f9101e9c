package safefile

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestReplacingKeepsAnotherProgramsChange(t *testing.T) {
	rewrite := func(path string) error { return os.WriteFile(path, []byte("new"), 0o644) }
	changes := map[string]func(path string) error{
		"replaced":  func(path string) error { return errors.Join(rewrite(path+"2"), os.Rename(path+"2", path)) },
		"rewritten": rewrite,
		"removed":   os.Remove,
	}
	then := time.Unix(1e9, 0)
	if runtime.GOOS == "linux" {
		changes["rewritten with its old time"] = func(path string) error {
			time.Sleep(20 * time.Millisecond) // the kernel's clock is coarse
			return errors.Join(rewrite(path), os.Chtimes(path, then, then))
		}
	}
	for how, change := range changes {
		for _, victim := range []string{"file", "alias"} {
			t.Run(victim+" "+how, func(t *testing.T) {
				dir := t.TempDir()
				path, alias := filepath.Join(dir, "file"), filepath.Join(dir, "alias")
				must(t, errors.Join(os.WriteFile(path, []byte("old"), 0o644), os.Chtimes(path, then, then), os.Link(path, alias)))
				old, err := os.Lstat(path)
				must(t, err)
				f := File{Path: path, Aliases: []string{alias}, Replaces: old, Check: func(*os.File, int64) error { return change(filepath.Join(dir, victim)) }}
				if err := f.WriteFrom(t.Context(), strings.NewReader("thin")); !errors.As(err, new(*ChangedError)) {
					t.Errorf("got %v, want a ChangedError", err)
				}
				entries, err := os.ReadDir(dir)
				must(t, err)
				for _, e := range entries {
					if data, _ := os.ReadFile(filepath.Join(dir, e.Name())); string(data) == "thin" {
						t.Errorf("%s has the refused contents", e.Name())
					}
				}
			})
		}
	}
}

func TestReplacingAllowsANewHardLink(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(path, []byte("old"), 0o644))
	old, err := os.Lstat(path)
	must(t, err)
	must(t, os.Link(path, path+"2"))
	must(t, Replacing(path, old).WriteFrom(t.Context(), strings.NewReader("thin")))
}
