//go:build corpus || gpu

package e2e

import (
	"debug/pe"
	"encoding/binary"
	"os"
	"path/filepath"
	"testing"

	"github.com/cuthin/cuthin/internal/testkit"
)

// A windowsProject is built by cuthin.exe under wine, with NVIDIA's nvcc.exe.
type windowsProject struct {
	*buildProject
	wine *testkit.Wine
	exe  string
}

func newWindowsProject(t *testing.T, files map[string]string) *windowsProject {
	t.Helper()
	p := &windowsProject{
		buildProject: &buildProject{TB: t, dir: filepath.Join(t.TempDir(), "Renée's project"), cuda: testkit.WindowsCUDA(t)},
		wine:         testkit.StartWine(t),
		exe:          filepath.Join(t.TempDir(), "cuthin.exe"),
	}
	for name, text := range files {
		p.write(name, text)
	}
	if r := testkit.Try(t, testkit.Path(t), []string{"GOOS=windows", "GOFLAGS="}, "go", "build", "-o", p.exe, "."); r.Code != 0 {
		t.Fatalf("go build: %s", r.Stderr)
	}
	// conda keeps a toolkit in a prefix's Library, and its users name the prefix.
	prefix := t.TempDir()
	if err := os.Symlink(p.cuda, filepath.Join(prefix, "Library")); err != nil {
		t.Fatal(err)
	}
	p.wine.Env = append(testkit.NativeToolsPrompt(t), "CUDA_HOME=", "CUDAARCHS=", "CUDA_PATH="+testkit.DOSPath(prefix))
	return p
}

// cuthin runs a command of cuthin.exe that must succeed, and returns its standard output.
func (p *windowsProject) cuthin(args ...string) string {
	p.Helper()
	return p.wine.Run(p, p.dir, p.exe, args...)
}

// windowsLibraries is a project of two DLLs. One has a device link and the static runtime, and the other neither.
// The kernel of each stores the architecture that it was compiled for, and that of linked.dll adds 5.
func windowsLibraries() map[string]string {
	const host = `
		extern "C" int run() { answer<<<1, 1>>>(nullptr); return cudaGetLastError(); }
		extern "C" int runtime() { int version = 0; cudaRuntimeGetVersion(&version); return version; }`
	return map[string]string{
		"cuthin.toml": `arch = ["sm_80", "sm_90"]
			linker = "lld"
			[[library]]
			name = "linked"
			sources = ["linked/**/*.cu"]
			exports = ["run", "runtime"]
			[[library]]
			name = "whole"
			sources = ["whole.cu"]
			exports = ["run", "runtime"]
			rdc = false
			cudart = "shared"
			crt = "static"`,
		"linked/café, thé/five.h": "#define FIVE 5\n",
		"linked/café, thé/add.cu": "#include \"five.h\"\n__device__ int add(int n) { return n + FIVE; }\n",
		"linked/answer.cu": `__device__ int add(int);
			extern "C" __global__ void answer(int *out) {
			#ifdef __CUDA_ARCH__
				*out = add(__CUDA_ARCH__);
			#endif
			}` + host,
		"whole.cu": `extern "C" __global__ void answer(int *out) {
			#ifdef __CUDA_ARCH__
				*out = __CUDA_ARCH__;
			#endif
			}` + host,
	}
}

// registeredFatbin follows the CUDA runtime's pointers to a DLL's one fatbin of finished code, and saves it as a file.
func registeredFatbin(t *testing.T, dll string) string {
	t.Helper()
	f, err := pe.Open(dll)
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	read := func(name string) []byte {
		data, err := f.Section(name).Data()
		if err != nil {
			t.Fatalf("%s: %s: %v", dll, name, err)
		}
		return data
	}
	code := read(".nv_fatb")
	start := f.OptionalHeader.(*pe.OptionalHeader64).ImageBase + uint64(f.Section(".nv_fatb").VirtualAddress)
	var fatbins [][]byte
	const wrapperMagic, headerSize = 0x466243B1, 16
	for rest := read(".nvFatBi"); len(rest) >= 16; rest = rest[8:] {
		at := binary.LittleEndian.Uint64(rest[8:]) - start
		if binary.LittleEndian.Uint32(rest) == wrapperMagic && at < uint64(len(code)) {
			fatbins = append(fatbins, code[at:at+headerSize+binary.LittleEndian.Uint64(code[at+8:])])
		}
	}
	if len(fatbins) != 1 {
		t.Fatalf("%s registers %d fatbins", dll, len(fatbins))
	}
	return testkit.WriteFile(t, filepath.Join(t.TempDir(), "code.fatbin"), fatbins[0])
}
