//go:build unix

package e2e

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/cuthin/cuthin/internal/testkit"
)

// A folderRig is a scratch folder to run cuthin in.
type folderRig struct {
	*testing.T
	dir string
}

func newFolderRig(t *testing.T) folderRig {
	r := folderRig{t, t.TempDir()}
	t.Cleanup(func() { exec.Command("chmod", "-R", "u+rwx", r.dir).Run() }) // or read-only folders would stay
	return r
}

func (r folderRig) path(name string) string { return filepath.Join(r.dir, name) }

func (r folderRig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r folderRig) read(name string) string { return string(testkit.ReadFile(r, r.path(name))) }

func (r folderRig) write(name, data string) { testkit.WriteFile(r, r.path(name), data) }

func (r folderRig) fixture(name string) string {
	return string(testkit.ReadFile(r, testkit.Path(r, "testdata", "bin", name)))
}

func (r folderRig) link(old, name string) {
	r.must(os.MkdirAll(filepath.Dir(r.path(name)), 0o777))
	r.must(os.Link(r.path(old), r.path(name)))
}

// ownCache is the environment that keeps cuthin out of the user's cache, where thinning in place may leave notes.
func (r folderRig) ownCache() []string { return []string{"XDG_CACHE_HOME=" + r.dir + "-cache"} }

// cuthin runs the words of line, which must end with the given exit code.
func (r folderRig) cuthin(code int, line string) testkit.Result {
	r.Helper()
	result := testkit.Try(r, r.dir, r.ownCache(), testkit.Cuthin(r), strings.Fields(line)...)
	if result.Code != code {
		r.Fatalf("cuthin %s: exit %d, want %d\n%s%s", line, result.Code, code, result.Stdout, result.Stderr)
	}
	return result
}

type treeSize struct {
	Output    string
	InputSize int64 `json:"input_size"`
	Size      int64
	Changed   bool
}

type treeReport struct {
	Files, Folders []treeSize
	Failed         []struct{ Path, Error string }
	Records        []string
}

func (r folderRig) report(code int, line string) (report treeReport) {
	r.Helper()
	r.must(json.Unmarshal([]byte(r.cuthin(code, line+" --json").Stdout), &report))
	return report
}

func (r folderRig) equal(what string, got, want any) {
	r.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		r.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

func (r folderRig) says(text string, parts ...string) {
	r.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			r.Fatalf("%q is missing from:\n%s", part, text)
		}
	}
}

// A treeEntry is all that should survive of one name in a folder.
type treeEntry struct {
	Mode     fs.FileMode
	Contents string // a hash, or a link's target
	SameAs   string // the file's first name, if this is another
}

func (r folderRig) snapshot(folder string) map[string]treeEntry {
	r.Helper()
	entries, first := map[string]treeEntry{}, map[uint64]string{}
	r.must(fs.WalkDir(os.DirFS(r.path(folder)), ".", func(name string, d fs.DirEntry, err error) error {
		r.must(err)
		info, err := d.Info()
		r.must(err)
		e, path := treeEntry{Mode: info.Mode()}, filepath.Join(folder, name)
		if info.Mode().IsRegular() {
			inode := info.Sys().(*syscall.Stat_t).Ino
			if e.Contents, e.SameAs = treeHash(r.read(path)), first[inode]; e.SameAs == "" {
				first[inode] = name
			}
		} else {
			e.Contents, _ = os.Readlink(r.path(path))
		}
		entries[name] = e
		return nil
	}))
	return entries
}

func treeHash(data string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(data))) }

// record returns a RECORD that is true of the named files below site.
func (r folderRig) record(site string, names ...string) (text string) {
	for _, name := range names {
		data := r.read(filepath.Join(site, name))
		sum := sha256.Sum256([]byte(data))
		text += fmt.Sprintf("%s,sha256=%s,%d\r\n", name, base64.RawURLEncoding.EncodeToString(sum[:]), len(data))
	}
	return text
}

// thinAlone returns what cuthin thin makes of a fixture on its own.
func (r folderRig) thinAlone(fixture, arch string) string {
	out := filepath.Join(r.TempDir(), fixture)
	testkit.Run(r, "", testkit.Cuthin(r), "thin", testkit.Path(r, "testdata", "bin", fixture), "--arch", arch, "-o", out)
	return string(testkit.ReadFile(r, out))
}
