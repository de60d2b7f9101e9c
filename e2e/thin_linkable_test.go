package e2e

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/device/scan"
	"github.com/cuthin/cuthin/internal/testkit"
)

// codeByFatbin names the entries of each fatbin in a file, or in an archive's members, under the name of its section.
func codeByFatbin(t *testing.T, path string) (fatbins map[string][][]string) {
	t.Helper()
	file, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	found, err := scan.Open(file, fileSize(t, path))
	if err != nil {
		t.Fatal(err)
	}
	fatbins = map[string][][]string{}
	for leaf := range found.Leaves() {
		for r, c := range leaf.Fatbins() {
			var names []string
			for _, e := range slices.SortedFunc(slices.Values(c.Entries), fatbin.Entry.CompareCode) {
				names = append(names, e.String())
			}
			fatbins[r.Name] = append(fatbins[r.Name], names)
		}
	}
	return fatbins
}

// A linker that is asked for sm_90 passes over sm_90a and takes compute_90. The driver never does.
func TestPlainPTXStaysWhereverALinkerMayReadIt(t *testing.T) {
	t.Parallel()
	dir, gcc := t.TempDir(), testkit.Tool(t, "gcc")
	relocatable := compileKernel(t, "12.9", "k.o", "-dc -Xcompiler -fPIC -arch=sm_90a sm_80")
	whole := compileKernel(t, "12.9", "k.o", "-c -Xcompiler -fPIC -arch=sm_90a sm_80")
	bare := assembleFatbin(t, "12.9", "sm_80 sm_90a compute_90 compute_90a")
	testkit.Run(t, dir, "ar", "rcs", "k.a", relocatable)
	testkit.Run(t, dir, testkit.CUDATool(t, "nvcc"), "-shared", "-cudart=shared", "-Xcompiler", "-fPIC", "-arch=sm_90a", relocatable, "-o", "linked.so")
	testkit.WriteFile(t, filepath.Join(dir, "data.c"), blob("code", bare)+"const char *get(void) { return code; }\n")
	testkit.Run(t, dir, gcc, "-shared", "-fPIC", "data.c", whole, "-o", "data.so")

	forLinker, forDriver := []string{"sm_90a", "compute_90"}, []string{"sm_90a"}
	for _, c := range []struct {
		input, section string
		want           []string
	}{
		{bare, "", forLinker},
		{relocatable, "__nv_relfatbin", forLinker},
		{"k.a", "__nv_relfatbin", forLinker},
		{"linked.so", "__nv_relfatbin", forLinker},
		{"linked.so", ".nv_fatbin", forDriver},
		{"data.so", ".rodata", forLinker},
		{"data.so", ".nv_fatbin", forDriver},
	} {
		out := filepath.Join(t.TempDir(), filepath.Base(c.input))
		mustCuthin(t, dir, "thin", c.input, "--arch", "90", "--deep", "-o", out)
		all := codeByFatbin(t, out)
		got := all[c.section]
		if c.section == "" {
			got = slices.Concat(slices.Collect(maps.Values(all))...)
		}
		if len(got) != 1 || !slices.Equal(got[0], c.want) {
			t.Errorf("%s keeps %v; want %v in %q", c.input, all, c.want, c.section)
		}
	}

	// What the driver needs is too little for a fatbin that may be linked.
	short := assembleFatbin(t, "12.9", "sm_90a")
	r := testkit.Try(t, dir, nil, testkit.Cuthin(t), "verify", assembleFatbin(t, "12.9", "sm_90a compute_90"), short, "--arch", "90")
	wantText(t, r.Stdout+r.Stderr, "its compute_90 entry is missing")
	if r.Code != 1 {
		t.Errorf("verify exits %d", r.Code)
	}
}
