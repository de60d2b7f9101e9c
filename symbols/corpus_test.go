//go:build corpus

package symbols

import (
	"bytes"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cuthin/cuthin/internal/testkit"
)

// The pair was made by MSVC.
func TestCorpusPair(t *testing.T) {
	libPath := testkit.Corpus(t, "llama-addon.lib")
	lib, dll := load(t, libPath), load(t, testkit.Corpus(t, "llama-addon.node"))
	equal(t, len(lib.Exports), 3715)
	equal(t, differences(lib, dll)+differences(dll, lib), "")
	equal(t, differences(parse(t, succeeds(t)(dll.ImportLibrary())), lib), "")
	equal(t, differences(parse(t, succeeds(t)(dll.Def())), dll), "")

	// There and back, each short import is as MSVC wrote it, but for its date.
	there := succeeds(t)(retarget(testkit.ReadFile(t, libPath), "other.dll"))
	back := testkit.WriteFile(t, filepath.Join(t.TempDir(), "back.lib"), succeeds(t)(retarget(there, lib.Library)))
	equal(t, shortImports(t, testkit.ReadFile(t, back)), shortImports(t, testkit.ReadFile(t, libPath)))
}

func shortImports(t *testing.T, lib []byte) any {
	a, err := openArchive(bytes.NewReader(lib), int64(len(lib)))
	if err != nil {
		t.Fatal(err)
	}
	return a.imports
}

// Each fault is planted in the bytes of MSVC's own import library.
func TestCorpusPairWithPlantedFaults(t *testing.T) {
	const name = "napi_register_module_v1"
	original, dll := testkit.ReadFile(t, testkit.Corpus(t, "llama-addon.lib")), load(t, testkit.Corpus(t, "llama-addon.node"))
	ordinal := dll.Exports[slices.IndexFunc(dll.Exports, func(e Export) bool { return e.Name == name })].Ordinal
	header := bytes.Index(original, []byte(name+"\x00llama-addon.node\x00")) - 20
	planted := func(at int, text string) []byte {
		lib := bytes.Clone(original)
		copy(lib[header+at:], text)
		return lib
	}
	for want, lib := range map[string][]byte{
		"!missing: Xapi_register_module_v1\nextra: " + name:        planted(20, "X"),
		"!ordinal: " + name + ": 1 against " + fmt.Sprint(ordinal): planted(16, "\x01\x00\x00\x00"),
		"!kind: " + name + ": data against code":                   planted(18, "\x05"),
		"!machine: arm64 against x64":                              bytes.ReplaceAll(original, []byte("\xff\xff\x00\x00\x64\x86"), []byte("\xff\xff\x00\x00\x64\xaa")),
		"!library: llama-other.node against llama-addon.node":      bytes.ReplaceAll(original, []byte("llama-addon"), []byte("llama-other")),
	} {
		equal(t, differences(parse(t, lib), dll), want)
	}
}

func TestCorpusExportsEqualNMs(t *testing.T) {
	for _, name := range []string{"libxgboost.so", "libcurand.so"} {
		path := testkit.Corpus(t, name)
		var want, got []string
		for line := range strings.Lines(testkit.Run(t, "", testkit.Tool(t, "nm"), "-D", "--defined-only", path)) {
			if fields := strings.Fields(line); fields[1] != "A" {
				want = append(want, fields[2])
			}
		}
		for _, e := range load(t, path).Exports {
			got = append(got, e.String())
		}
		slices.Sort(want)
		slices.Sort(got)
		equal(t, got, want)
	}
}

// cuobjdump knows the kernels from the device code; the audit has only the host's.
func TestCorpusLeakedKernelsAreCuobjdumps(t *testing.T) {
	path := filepath.Join(testkit.Corpus(t, "site-packages"), "cupy/random/_generator_api.cpython-310-x86_64-linux-gnu.so")
	entries := testkit.Run(t, "", testkit.CUDATool(t, "cuobjdump"), "-res-usage", path)
	var want []string
	for _, e := range load(t, path).Exports {
		if strings.Contains(entries, "Function "+e.Name+":") || strings.Contains(e.Name, "__device_stub_") {
			want = append(want, e.Name)
		}
	}
	report, err := Examine(t.Context(), path)
	if err != nil || len(report.Findings) != 1 || report.Findings[0].Rule != LeakedKernel {
		t.Fatalf("%v, %v", report, err)
	}
	equal(t, report.Findings[0].Symbols, want)
}
