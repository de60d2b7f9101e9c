package e2e

import (
	"bytes"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/testkit"
)

// wantVerdict expects a verdict, and some words among its reasons.
func wantVerdict(t *testing.T, path, gpu, verdict, reason string) {
	t.Helper()
	found := checkOne(t, path, gpu)
	if string(found.Verdict) != verdict || !strings.Contains(strings.Join(found.Reasons, "\n"), reason) {
		t.Errorf("%s on %s: want %s and %q, got %s: %q", filepath.Base(path), gpu, verdict, reason, found.Verdict, found.Reasons)
	}
}

func TestCheckCallsNothingUnknownNative(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ toolkit, codes, gpu, verdict, reason string }{
		{"12.9", "sm_80 compute_86", "89", "jit", "unknown"},
		{"12.9", "sm_80 compute_86", "80", "native", "fits"},
		{"12.9", "sm_86 compute_86", "89", "native", "fits"},
		{"12.9", "sm_100f sm_103", "103", "native", "fit"},

		{"12.9", "sm_101", "101", "native", "fits"},
		{"12.9", "sm_101", "110", "unjudged", "Thor"},
		{"12.9", "compute_101a", "110", "unjudged", "Thor"},
		{"12.9", "sm_101 compute_90", "110", "jit", "compute_90"},
		{"13.1", "sm_110", "101", "unjudged", "Thor"},
		{"13.1", "compute_110", "101", "unjudged", "Thor"},

		{"12.9", "sm_80", "87", "nothing", "8.7, which is a Tegra"},
		{"12.9", "sm_87", "89", "nothing", "8.7, which is a Tegra"},
		{"12.9", "sm_101", "103", "nothing", "10.1, which is a Tegra"},
		{"12.9", "compute_100f", "101", "nothing", "10.1, which is a Tegra"},
		{"12.9", "sm_89", "87", "nothing", "from 8.9 up"},
	} {
		wantVerdict(t, assembleFatbin(t, c.toolkit, c.codes), c.gpu, c.verdict, c.reason)
	}

	// The verdict goes by headers, so PTX that is relabelled stands for Tile IR.
	path := assembleFatbin(t, "12.9", "sm_80 compute_86")
	data := testkit.ReadFile(t, path)
	whole, err := fatbin.Read(bytes.NewReader(data), 0, int64(len(data)))
	if err != nil {
		t.Fatal(err)
	}
	for _, entry := range whole.Entries {
		if entry.Kind == fatbin.PTX {
			data[entry.Offset] = byte(fatbin.TileIR)
		}
	}
	testkit.WriteFile(t, path, data)
	wantVerdict(t, path, "89", "jit", "unknown")
	wantVerdict(t, path, "80", "native", "fits")
}

func TestCheckSeesWhatADeviceLinkLeftOut(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	testkit.WriteFile(t, filepath.Join(dir, "new.cu"), "static __global__ void fresh(int *p) { *p = 1; } void run_new() { fresh<<<1, 1>>>(0); }")
	testkit.WriteFile(t, filepath.Join(dir, "old.cu"), "template <class T> __global__ void aged(T *p) { *p = 2; } void run_old() { aged<int><<<1, 1>>>(0); }")
	runLines(t, dir, strings.ReplaceAll(`
		NVCC -dc new.cu -gencode arch=compute_86,code=sm_86
		NVCC -dc old.cu -gencode arch=compute_80,code=sm_80
		NVCC -dlink new.o -arch sm_80 -o none.o
		NVCC -dlink new.o old.o -arch sm_80 -o some.o
		NVCC -dlink old.o -arch sm_80 -o older.o
		NVCC -dlink new.o old.o -gencode arch=compute_80,code=sm_80 -gencode arch=compute_86,code=sm_86 -o mixed.o
		gcc -shared new.o none.o -o none.so
		gcc -shared new.o old.o some.o -o some.so
		gcc -shared new.o old.o mixed.o -o mixed.so
		objcopy -R .nvHRKE -R .nvHRKI some.so unlisted.so
		ar rc some.a new.o old.o some.o
		ar rc awaits.a new.o old.o older.o`, "NVCC", cudaTool(t, "12.9", "nvcc")+" -Xcompiler -fPIC -cudadevrt none"))
	mustCuthin(t, dir, "thin", "some.so", "--arch", "80", "-o", "thinned.so")
	// Only a finished link can do without its inputs.
	for _, c := range []struct {
		input, output string
		warns         bool
	}{{"mixed.so", "pruned.so", false}, {"awaits.a", "pruned.a", true}} {
		said := mustCuthin(t, dir, "prune", "-arch", "sm_86", "-no-relocatable-elf", c.input, "-o", c.output)
		if strings.Contains(said, "nothing to run") != c.warns {
			t.Errorf("pruning %s said %q", c.input, said)
		}
	}

	const leftOut = "device link for sm_80 left out"
	for _, c := range []struct{ file, gpu, verdict, reason string }{
		{"none.so", "80", "nothing", leftOut},
		{"none.so", "86", "nothing", leftOut}, // its input would run, but the driver finds a cubin
		{"none.o", "80", "nothing", leftOut},
		{"some.so", "86", "partial", leftOut},
		{"unlisted.so", "86", "partial", leftOut},
		{"thinned.so", "80", "partial", leftOut},
		{"some.a", "86", "partial", leftOut},
		{"mixed.so", "80", "partial", leftOut},
		{"mixed.so", "89", "native", "fits"},
		{"pruned.so", "86", "native", "fits"},
		{"awaits.a", "86", "native", "fit"},
	} {
		wantVerdict(t, filepath.Join(dir, c.file), c.gpu, c.verdict, c.reason)
	}
}

// Such a library does load beside one that brings in the dependency, so it can still be thinned.
func TestCheckFailsAVersionNeedThatNothingLoads(t *testing.T) {
	t.Parallel()
	dir := versionedLibraries(t)
	wantVerdict(t, filepath.Join(dir, "removed.so"), "80", "nothing", "libdep.so for symbol versions")
	wantVerdict(t, filepath.Join(dir, "sound.so"), "80", "native", "fits")
	wantVerdict(t, filepath.Join(dir, "nolibc.so"), "80", "native", "fits")
	mustCuthin(t, dir, "thin", "removed.so", "--arch", "80", "-o", "thinned.so")
}
