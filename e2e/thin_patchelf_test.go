package e2e

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cuthin/cuthin/internal/testkit"
)

// patchelfRuns returns the arguments of each run of patchelf in a history of edits.
func patchelfRuns(history string, l elfLayout) (runs []string) {
	interpreter := "/lib64/./././././././ld-linux-x86-64.so.2"
	if l.arm64 {
		interpreter = "/lib/./././././././ld-linux-aarch64.so.1"
	}
	rename := "--set-interpreter " + interpreter
	if l.shared() {
		rename = "--set-soname libprobe-0123456789abcdef.so"
	}
	switch history {
	case "rpath":
		return []string{"--set-rpath $ORIGIN/../some.libs"}
	case "rename":
		return []string{rename}
	case "everything": // The string table outgrows a page.
		return []string{
			"--add-needed libm.so.6", "--replace-needed libm.so.6 libresolv.so.2", rename,
			"--set-rpath " + strings.Repeat("/x", 3000), "--force-rpath --set-rpath " + strings.Repeat("/y", 3100),
		}
	}
	for i := 1; i <= 40; i++ {
		runs = append(runs, "--set-rpath "+strings.Repeat("/r", 3*i))
	}
	return runs
}

var setLongRpath = " --set-rpath " + strings.Repeat("/z", 3300)

func copyProgram(t *testing.T, path string) string {
	copied := testkit.WriteFile(t, filepath.Join(t.TempDir(), filepath.Base(path)), testkit.ReadFile(t, path))
	if err := os.Chmod(copied, 0o755); err != nil {
		t.Fatal(err)
	}
	return copied
}

// thinsAfterPatchelf requires p to lose its other GPUs' code, and the result to stand each of tools.
func thinsAfterPatchelf(t *testing.T, p elfProgram, tools ...string) {
	want := onlySM80(t, p.run(t, p.path))
	out := filepath.Join(p.dir, "thin", "libprobe.so")
	mustCuthin(t, p.dir, "thin", p.path, "--arch", "80", "-o", out)
	mustCuthin(t, p.dir, "verify", p.path, out, "--arch", "80")

	// The fixtures hold 182 KiB for other GPUs. The cut leaves up to a page of that, and the headers may take another.
	page := int64(4 << 10)
	if p.arm64 {
		page = 64 << 10
	}
	if saved := fileSize(t, p.path) - fileSize(t, out); saved < 180<<10-2*page {
		t.Errorf("only %d bytes were saved", saved)
	}
	if got := p.run(t, out); got != want {
		t.Fatalf("the thinned file reports\n%s\nwant\n%s", got, want)
	}
	noNewLint(t, p.path, out)
	for _, tool := range tools {
		edited := copyProgram(t, out)
		if warning := p.apply(t, tool, edited); warning != "" && p.apply(t, tool, copyProgram(t, p.path)) == "" {
			t.Errorf("%.40s warns: %s", tool, warning)
		}
		if got := p.run(t, edited); got != want {
			t.Errorf("after %.40s the report is\n%s", tool, got)
		}
	}
	mustCuthin(t, p.dir, "thin", out, "--arch", "80", "-o", "twice")
	if !bytes.Equal(testkit.ReadFile(t, out), testkit.ReadFile(t, filepath.Join(p.dir, "twice"))) {
		t.Error("thinning twice differs from thinning once")
	}
}

func TestThinAfterPatchelf(t *testing.T) {
	t.Parallel()
	// patchelf itself breaks some files, such as most of mold's non-PIE programs, so not every mix is here.
	for _, c := range []struct{ layout, patchelf, history string }{
		{"bfd non-PIE", "old", "rpath"},
		{"bfd non-PIE", "old", "everything"},
		{"bfd non-PIE", "old", "forty runs"},
		{"bfd non-PIE", "new", "everything"},
		{"gold non-PIE", "old", "everything"},
		{"lld non-PIE", "old", "rpath"},
		{"lld non-PIE", "new", "rename"},
		{"arm64 bfd non-PIE", "old", "rpath"},
		{"bfd PIE", "old", "forty runs"},
		{"bfd PIE RELR", "old", "rename"},
		{"gold PIE", "old", "rename"},
		{"lld PIE", "new", "everything"},
		{"mold PIE", "new", "rpath"},
		{"bfd library", "old", "forty runs"},
		{"bfd library 2MiB", "new", "everything"},
		{"gold library", "new", "rename"},
		{"mold library", "old", "rpath"},
		{"arm64 bfd library", "new", "everything"},
	} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			t.Parallel()
			patchelf := "patchelf"
			if c.patchelf == "new" {
				patchelf = testkit.NewPatchelf(t)
			}
			p := elfLayouts[c.layout].link(t)
			for _, args := range patchelfRuns(c.history, p.elfLayout) {
				p.apply(t, patchelf+" "+args, p.path)
			}
			thinsAfterPatchelf(t, p, "strip", patchelf+setLongRpath)
		})
	}
}

// A section that cannot move follows the program headers, so patchelf takes them to the end of the file.
func TestThinAfterPatchelfMovedTheHeaders(t *testing.T) {
	t.Parallel()
	dir, patchelf := t.TempDir(), testkit.NewPatchelf(t)
	script := testkit.WriteFile(t, filepath.Join(dir, "early.ld"),
		"SECTIONS { .early : { QUAD(1) } } INSERT BEFORE .note.gnu.build-id")
	p := elfLayout{flags: "-pie -fPIE -Wl,-T," + script, before: patchelf + " --set-rpath $ORIGIN/../some.libs"}.link(t)
	const phoffAt = 32
	if binary.LittleEndian.Uint64(testkit.ReadFile(t, p.path)[phoffAt:]) == 64 {
		t.Fatal("patchelf left the headers where they were")
	}
	// strip breaks such a file, thinned or not.
	thinsAfterPatchelf(t, p, patchelf+setLongRpath)
}

// Go's linker puts the section table right after the program headers, and patchelf writes over its start.
func TestGoProgramAfterPatchelf(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	testkit.WriteFile(t, filepath.Join(dir, "main.go"), `package main; import "os"; func main() { os.Stdout.WriteString("ran") }`)
	testkit.Run(t, dir, "go", "build", "-buildmode=pie", "-o", "env/program", "main.go")
	testkit.Run(t, dir, testkit.Tool(t, "patchelf"), "--set-rpath", "$ORIGIN/../lib", "env/program")
	program := testkit.ReadFile(t, filepath.Join(dir, "env", "program"))
	const shoffAt = 40
	if first := program[binary.LittleEndian.Uint64(program[shoffAt:]):][:64]; bytes.Equal(first, make([]byte, 64)) {
		t.Fatal("patchelf left the first section header whole")
	}
	testkit.WriteFile(t, filepath.Join(dir, "env", "libsample.so"), wheelFixture(t, "libsample.so"))

	mustCuthin(t, dir, "inspect", "env")
	mustCuthin(t, dir, "check", "env", "--arch", "90")
	mustCuthin(t, dir, "thin", "env", "--arch", "90", "--strip", "-o", "small")
	stripped := filepath.Join(dir, "small", "program")
	if got := testkit.Run(t, dir, stripped); got != "ran" || fileSize(t, stripped) >= int64(len(program)) {
		t.Errorf("the stripped program has %d bytes of %d, and prints %q", fileSize(t, stripped), len(program), got)
	}
}
