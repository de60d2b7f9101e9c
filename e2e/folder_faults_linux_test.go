package e2e

import (
	"bytes"
	"cmp"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cuthin/cuthin/internal/testkit"
)

const treeLibraries = 16

// site fills a folder with an installed package of libraries that have three names each.
func (r folderRig) site(folder string) {
	var names []string
	for i := range treeLibraries {
		name := fmt.Sprintf("a/%02d.so", i)
		r.write(folder+"/"+name, r.fixture("libsample.so"))
		r.link(folder+"/"+name, folder+"/b/"+name)
		r.link(folder+"/"+name, folder+"/c/"+name)
		names = append(names, name, "b/"+name, "c/"+name)
	}
	r.write(folder+"/a-1.dist-info/RECORD", r.record(folder, names...))
}

// oldAndNew returns a site as it is before and after an undisturbed run.
func (r folderRig) oldAndNew() (before, after map[string]treeEntry) {
	r.site("model")
	before = r.snapshot("model")
	r.cuthin(0, "thin model --arch 90 --in-place")
	return before, r.snapshot("model")
}

// whole checks that each file is wholly old or wholly new, and counts those that are new.
func (r folderRig) whole(folder string, before, after map[string]treeEntry) (fresh, leftovers int) {
	r.Helper()
	now := r.snapshot(folder)
	for name, old := range before {
		switch e := now[name]; {
		case e.Mode == old.Mode && e.Contents == old.Contents:
		case e.Mode == old.Mode && e.Contents == after[name].Contents:
			fresh++
		default:
			r.Fatalf("%s/%s is neither old nor new: %+v", folder, name, e)
		}
	}
	return fresh, len(now) - len(before)
}

// stop starts cuthin and sends it sig a moment after ready, unless it has ended by then.
func (r folderRig) stop(line string, sig os.Signal, moment time.Duration, ready func() bool) (code int, stderr string) {
	var text bytes.Buffer
	cmd := exec.Command(testkit.Cuthin(r), strings.Fields(line)...)
	cmd.Dir, cmd.Stderr = r.dir, &text
	r.must(cmd.Start())
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()
	for len(ended) == 0 && !ready() {
		time.Sleep(50 * time.Microsecond)
	}
	time.Sleep(moment)
	cmd.Process.Signal(sig)
	<-ended
	return cmd.ProcessState.ExitCode(), text.String()
}

// replaced returns a test of whether the named file has been replaced since now.
func (r folderRig) replaced(name string) func() bool {
	old, err := os.Stat(r.path(name))
	r.must(err)
	return func() bool {
		now, err := os.Stat(r.path(name))
		return err == nil && !os.SameFile(old, now)
	}
}

// tries runs try at least n times, and until once it has caught cuthin at work.
func (r folderRig) tries(n int, try func(folder string, random *rand.Rand) (caught bool)) {
	random, caught := rand.New(rand.NewPCG(8, 3)), 0
	for i := 0; i < n || caught == 0; i++ {
		if i == 200 {
			r.Fatal("no signal came while cuthin was at work")
		}
		if try(fmt.Sprint("site", i), random) {
			caught++
		}
	}
	r.Logf("%d signals came while cuthin was at work", caught)
}

func TestFolderKilled(t *testing.T) {
	t.Parallel()
	r := newFolderRig(t)
	before, after := r.oldAndNew()
	r.tries(12, func(site string, random *rand.Rand) bool {
		r.site(site)
		line := "thin " + site + " --arch 90 --in-place"
		r.stop(line, syscall.SIGKILL, time.Duration(random.IntN(1000))*time.Microsecond, r.replaced(fmt.Sprintf("%s/a/%02d.so", site, random.IntN(treeLibraries))))
		_, leftovers := r.whole(site, before, after)
		r.cuthin(0, line)
		r.equal("the tree after a second run", r.snapshot(site), after)
		return leftovers > 0
	})
}

// Chance seldom lands between the renames of one file's names, so strace kills there.
func TestFolderKilledAtEachName(t *testing.T) {
	t.Parallel()
	r := newFolderRig(t)
	strace := testkit.Tool(t, "strace")
	before, after := r.oldAndNew()
	for i, name := range []string{"a/07.so", "b/a/07.so", "c/a/07.so", "a-1.dist-info/RECORD"} {
		site := fmt.Sprint("site", i)
		r.site(site)
		const renames = "?rename,?renameat,?renameat2"
		killed := testkit.Try(t, "", nil, strace, "-f", "-o", os.DevNull, "-P", r.path(site+"/"+name), "-e", "trace="+renames, "-e", "inject="+renames+":error=EIO:signal=KILL",
			testkit.Cuthin(t), "thin", r.path(site), "--arch", "90", "--in-place")
		if _, leftovers := r.whole(site, before, after); leftovers == 0 || r.snapshot(site)[name].Contents != before[name].Contents {
			t.Fatalf("cuthin was not killed as it renamed %s: %+v", name, killed)
		}
		r.cuthin(0, "thin "+site+" --arch 90 --in-place")
		r.equal("the tree after a second run", r.snapshot(site), after)
	}
}

func TestFolderInterrupted(t *testing.T) {
	t.Parallel()
	r := newFolderRig(t)
	before, after := r.oldAndNew()
	delete(before, "a-1.dist-info/RECORD") // it follows the files, and so may be neither old nor new
	r.tries(4, func(site string, random *rand.Rand) bool {
		r.site(site)
		line := "thin " + site + " --arch 90 --in-place"
		code, stderr := r.stop(line, os.Interrupt, 0, r.replaced(fmt.Sprintf("%s/a/%02d.so", site, random.IntN(treeLibraries/2))))
		fresh, leftovers := r.whole(site, before, after)
		r.equal("leftovers beside RECORD", leftovers, 1)
		r.equal("files with only some names replaced", fresh%3, 0)
		record := r.read(site + "/a-1.dist-info/RECORD")
		for row := range strings.Lines(record) {
			r.equal("a row of RECORD", row, r.record(site, strings.Split(row, ",")[0]))
		}
		caught := fresh < 3*treeLibraries
		if caught {
			r.equal("the exit code", code, 1)
			r.says(stderr, "interrupted")
		}
		r.cuthin(0, line)
		r.equal("the tree after a second run", r.snapshot(site), after)
		return caught
	})
}

func TestFolderCopyStopped(t *testing.T) {
	t.Parallel()
	for _, sig := range []os.Signal{os.Kill, os.Interrupt} {
		r := newFolderRig(t)
		_, after := r.oldAndNew()
		r.site("site")
		r.tries(2, func(parent string, _ *rand.Rand) bool {
			line := "thin site --arch 90 -o " + parent + "/out"
			r.must(os.Mkdir(r.path(parent), 0o777))
			r.stop(line, sig, 0, func() bool {
				found, _ := filepath.Glob(r.path(parent + "/.*/a/*"))
				return len(found) > 0
			})
			left := r.snapshot(parent)
			_, published := left["out"]
			if !published {
				r.equal("whether anything is left after "+sig.String(), len(left) > 1, sig == os.Kill)
				r.cuthin(0, line)
				r.equal("entries beside the copy", len(r.snapshot(parent)), len(after)+1)
			}
			r.equal("the copy", r.snapshot(parent+"/out"), after)
			return !published
		})
	}
}

func TestFolderReadOnlyFolder(t *testing.T) {
	t.Parallel()
	r := newFolderRig(t)
	for _, name := range []string{"app/open/k.fatbin", "app/shut/k.fatbin", "app/open/linked.fatbin"} {
		r.write(name, r.fixture("scale.fatbin"))
	}
	r.link("app/open/linked.fatbin", "app/shut/linked.fatbin")
	r.must(os.Chmod(r.path("app/shut"), 0o555))
	var user *syscall.Credential
	if os.Getuid() == 0 { // root may write anywhere
		user = &syscall.Credential{Uid: 65534, Gid: 65534}
		r.must(os.Chmod(filepath.Dir(r.dir), 0o755))
		r.must(filepath.WalkDir(r.dir, func(path string, _ fs.DirEntry, _ error) error { return os.Chown(path, 65534, 65534) }))
	}
	run := func(code int, args string) string {
		t.Helper()
		cmd := exec.Command(testkit.Cuthin(t), strings.Fields("thin app --arch 90 "+args)...)
		cmd.Dir, cmd.SysProcAttr = r.dir, &syscall.SysProcAttr{Credential: user}
		out, err := cmd.CombinedOutput()
		if cmd.ProcessState.ExitCode() != code {
			t.Fatalf("%s: %v, want exit %d\n%s", args, err, code, out)
		}
		return string(out)
	}

	want := r.snapshot("app")
	r.says(run(1, "-o app/shut/out"), "cannot write app/shut/out: permission denied")
	run(0, "-o copy")
	want["open/k.fatbin"] = r.snapshot("copy")["open/k.fatbin"]
	r.says(run(1, "--in-place"), "cannot write app/shut/k.fatbin: permission denied; make its folder writable", "cannot write app/shut/linked.fatbin")
	r.equal("the tree", r.snapshot("app"), want)

	r.must(os.Chmod(r.path("app/shut"), 0))
	r.says(run(1, "--in-place --dry-run"), "cannot read app/shut: permission denied")
	r.says(run(1, "-o partial"), "cannot read app/shut")
	_, err := os.Stat(r.path("partial"))
	r.equal("whether a partial copy is absent", os.IsNotExist(err), true)

	r.must(os.Chmod(r.path("app/shut"), 0o755))
	r.must(os.Chmod(r.path("copy/shut"), 0o755))
	run(0, "--in-place")
	r.equal("the tree after a second run", r.snapshot("app"), r.snapshot("copy"))
}

func TestFolderKeepsAttributesAndOwners(t *testing.T) {
	t.Parallel()
	r := newFolderRig(t)
	r.write("app/k.fatbin", r.fixture("scale.fatbin"))
	if err := syscall.Setxattr(r.path("app/k.fatbin"), "user.origin", []byte("here"), 0); err != nil {
		testkit.Missing(t, "a temporary folder with extended attributes: %v", err)
	}
	owner := cmp.Or(os.Getuid(), 65534)
	r.must(os.Chown(r.path("app/k.fatbin"), owner, -1))
	r.cuthin(0, "thin app --arch 90 -o out")
	r.cuthin(0, "thin app --arch 90 --in-place")
	for _, name := range []string{"app/k.fatbin", "out/k.fatbin"} {
		var stat syscall.Stat_t
		value := make([]byte, 4)
		_, err := syscall.Getxattr(r.path(name), "user.origin", value)
		r.must(cmp.Or(err, syscall.Stat(r.path(name), &stat)))
		r.equal("the attribute and owner of "+name, []any{string(value), int(stat.Uid)}, []any{"here", owner})
	}
}

// The disk is a small tmpfs, which this test mounts in a namespace of its own.
func TestFolderFullDisk(t *testing.T) {
	t.Parallel()
	const inside = "CUTHIN_TEST_NAMESPACE"
	if os.Getenv(inside) == "" {
		cmd := exec.Command(os.Args[0], "-test.run=^TestFolderFullDisk$", "-test.v")
		cmd.Env = append(os.Environ(), inside+"=1", "CUTHIN_BIN="+testkit.Cuthin(t))
		cmd.SysProcAttr = &syscall.SysProcAttr{
			Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
			UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
		}
		out, err := cmd.CombinedOutput()
		if cmd.ProcessState == nil || bytes.Contains(out, []byte("--- SKIP")) {
			testkit.Missing(t, "the right to mount a tmpfs in a user namespace: %v %s", err, out)
		} else if err != nil || !bytes.Contains(out, []byte("--- PASS")) {
			t.Fatalf("%v\n%s", err, out)
		}
		return
	}
	r := newFolderRig(t)
	before, after := r.oldAndNew()
	r.must(os.Mkdir(r.path("disk"), 0o777))
	if err := syscall.Mount("tmpfs", r.path("disk"), "tmpfs", 0, "size=8m"); err != nil {
		t.Skip(err)
	}
	defer syscall.Unmount(r.path("disk"), 0)
	r.site("disk/site")
	if os.WriteFile(r.path("disk/filler"), make([]byte, 8<<20), 0o666) == nil {
		t.Fatal("the disk did not fill")
	}
	info, err := os.Stat(r.path("disk/filler"))
	r.must(err)
	r.must(os.Truncate(r.path("disk/filler"), info.Size()-20<<10)) // room to start a file, not to finish it

	full := r.snapshot("disk")
	for _, args := range []string{"disk/site --in-place", "disk/site -o disk/out", "disk/site/a/00.so -o disk/out.so", "disk/site/a/00.so --in-place"} {
		r.says(r.cuthin(1, "thin --arch 90 "+args).Stderr, "cannot write disk/", "no space left on device; free some space")
		r.equal("the disk after "+args, r.snapshot("disk"), full)
	}
	r.equal("the tree", r.snapshot("disk/site"), before)
	r.must(os.Remove(r.path("disk/filler")))
	r.cuthin(0, "thin disk/site --arch 90 --in-place")
	r.equal("the tree after a second run", r.snapshot("disk/site"), after)
}
