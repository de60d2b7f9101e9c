package e2e

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/cuthin/cuthin/internal/device/scan"
	"github.com/cuthin/cuthin/internal/testkit"
)

// hashedEntries lists a file's entries in order, each with a hash of its whole entry.
func hashedEntries(t testing.TB, path string) (entries []string) {
	t.Helper()
	data := testkit.ReadFile(t, path)
	f, err := scan.Open(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		t.Fatalf("%s: %v", path, err)
	}
	for leaf := range f.Leaves() {
		for e := range leaf.Entries() {
			entry := make([]byte, e.Size)
			if _, err := leaf.R.ReadAt(entry, e.Offset); err != nil {
				t.Fatal(err)
			}
			sum := sha256.Sum256(entry)
			entries = append(entries, fmt.Sprintf("%v %x", e, sum[:6]))
		}
	}
	return entries
}

// pruneWith runs nvprune, or cuthin under that name, and lists what it kept.
func pruneWith(t testing.TB, tool, input, flags string) []string {
	t.Helper()
	dir := t.TempDir()
	testkit.WriteFile(t, filepath.Join(dir, "a.opt"), "-arch sm_86\n\"-ipc\"\n")
	testkit.WriteFile(t, filepath.Join(dir, "b.opt"), "-gencode arch=compute_80,code=[sm_80,compute_90]")
	testkit.WriteFile(t, filepath.Join(dir, "c.opt"), "--options-file b.opt -gencode=code=sm_90")
	args := append(strings.Fields(flags), input)
	if !strings.Contains(flags, "pruned") {
		args = append(args, "-o", "pruned")
	}
	testkit.Run(t, dir, tool, args...)
	return hashedEntries(t, filepath.Join(dir, "pruned"))
}

func pruneAlias(t testing.TB) string {
	alias := filepath.Join(t.TempDir(), "nvprune")
	if err := os.Symlink(testkit.Cuthin(t), alias); err != nil {
		t.Fatal(err)
	}
	return alias
}

func TestPruneKeepsWhatNvpruneKeeps(t *testing.T) {
	t.Parallel()
	ours, old, current := pruneAlias(t), cudaTool(t, "12.9", "nvprune"), cudaTool(t, "13.1", "nvprune")
	eachArch := func(names string) (rows []string) {
		for name := range strings.FieldsSeq(names) {
			rows = append(rows, "-arch "+name, "-arch "+name+" -ipc")
		}
		return rows
	}
	spellings := []string{
		"-arch=sm_80", "--arch sm_80 --output-file pruned", "--arch=sm_86 --include-possible-codes --output-file=pruned",
		"-v -arch sm_86 -o=pruned", "--verbose -arch sm_80 -arch sm_86", "-o other -arch sm_80 -o pruned",
		"-gencode arch=compute_80,code=sm_86", "-gencode=code=compute_90", "--generate-code arch=compute_80,code=[sm_86,compute_80]",
		`--generate-code=arch=compute_80,code="sm_80,sm_90"`, "-gencode arch=compute_75,code=sm_75 -gencode arch=compute_90a,code=sm_90a -ipc",
		"-ipc -gencode code=[sm_89,sm_75]", "-ipc -gencode code=[sm_75,sm_89]", "-ipc -gencode code=[compute_80,sm_89] -gencode code=sm_90",
		"-optf a.opt", "-optf=a.opt -arch sm_80", "--options-file b.opt,c.opt", "-optf c.opt -ipc",
		"-arch sm_80 -no-relocatable-elf", "-arch sm_86 -ipc --no-relocatable-elf", "-gencode code=[sm_80,compute_80] -no-relocatable-elf",
	}
	for name, c := range map[string]struct {
		input func(t *testing.T) string
		rows  []string
	}{
		"suffixes": {func(t *testing.T) string {
			return assembleFatbin(t, "12.9", "sm_80 sm_86 sm_90 sm_90a sm_100f sm_100a sm_103a sm_120 compute_61 compute_80 compute_90 compute_90a compute_100f")
		}, eachArch("sm_75 sm_80 sm_86 sm_89 sm_90 sm_90a sm_100 sm_100f sm_100a sm_103 sm_103a sm_120a sm_121 compute_80 compute_86 compute_90 compute_90a compute_100")},
		"families": {func(t *testing.T) string {
			return assembleFatbin(t, "13.1", "sm_80 sm_87 sm_88 sm_100 sm_103f sm_110 sm_120f sm_121 compute_87 compute_100 compute_100a compute_103f compute_110f compute_120f")
		}, eachArch("sm_86 sm_87 sm_88 sm_89 sm_100f sm_100a sm_103 sm_103f sm_110 sm_110a sm_120 sm_121 sm_121a compute_103a")},
		"old GPUs": {func(t *testing.T) string {
			return assembleFatbin(t, "12.9", "sm_50 sm_53 sm_60 sm_70 sm_72 sm_100 sm_101 compute_50 compute_53 compute_70")
		}, eachArch("sm_52 sm_53 sm_61 sm_62 sm_72 sm_75 sm_101")},
		"object": {func(t *testing.T) string { return fixturePath(t, "scale.o") }, spellings},
		"archive with relocatable code": {func(t *testing.T) string {
			dir, rdc := t.TempDir(), compileKernel(t, "12.9", "rdc.o", "-dc sm_80 sm_86 compute_80 lto_80")
			testkit.Run(t, dir, testkit.Tool(t, "ar"), "rcs", "lib.a", rdc, fixturePath(t, "shift.o"))
			return filepath.Join(dir, "lib.a")
		}, spellings},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			input, different := c.input(t), map[string]bool{}
			all := hashedEntries(t, input)
			for _, flags := range c.rows {
				byOld, byCurrent := pruneWith(t, old, input, flags), pruneWith(t, current, input, flags)
				want := slices.DeleteFunc(slices.Clone(all), func(entry string) bool { return !slices.Contains(byOld, entry) && !slices.Contains(byCurrent, entry) })
				got := pruneWith(t, ours, input, flags)
				if different[fmt.Sprint(got)] = true; !slices.Equal(want, got) {
					t.Errorf("%s (-nvprune +cuthin):\n%s", flags, cmp.Diff(want, got))
				}
				if strings.Contains(flags, "-ipc") || strings.Contains(flags, "possible") || strings.Contains(flags, "a.opt") {
					continue
				}
				if !slices.Equal(byCurrent, got) {
					t.Errorf("%s (-13.1 +cuthin):\n%s", flags, cmp.Diff(byCurrent, got))
				}
				strict := pruneWith(t, ours, input, flags+" -strict")
				if !slices.Equal(byOld, strict) {
					t.Errorf("%s -strict (-12.9 +cuthin):\n%s", flags, cmp.Diff(byOld, strict))
				}
			}
			if len(different) < 5 {
				t.Errorf("the table gave only %d different results", len(different))
			}
		})
	}
}

func TestPrunedObjectsStillLink(t *testing.T) {
	t.Parallel()
	dir, cuthin := t.TempDir(), testkit.Cuthin(t)
	rdc := compileKernel(t, "12.9", "rdc.o", "-dc sm_80 sm_90 lto_80")
	for code, flags := range map[string][]string{"sm_80": nil, "lto_80": {"-dlto"}} {
		testkit.Run(t, dir, cuthin, "prune", "-gencode", "arch=compute_80,code="+code, rdc, "-o", "small.o")
		if got := hashedEntries(t, filepath.Join(dir, "small.o")); len(got) != 1 || !strings.HasPrefix(got[0], code) {
			t.Errorf("code=%s kept %q", code, got)
		}
		testkit.Run(t, dir, cudaTool(t, "12.9", "nvcc"), append([]string{"-dlink", "-cubin", "-arch=sm_80", "small.o", "-o", "linked.cubin"}, flags...)...)
		wantText(t, testkit.Run(t, dir, testkit.CUDATool(t, "cuobjdump"), "-symbols", "linked.cubin"), "twice")
	}
}
