package e2e

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/testkit"
)

type checkResult struct {
	Files []struct {
		Format string
		Has    []string
		GPUs   []checkFinding
	}
	Build struct {
		Gencode []string
		Toolkit string
	}
}

type checkFinding struct {
	GPU, Verdict string
	Reasons      []string
	PTXSize      int64  `json:"ptx_size"`
	PTXVersion   string `json:"ptx_version"`
	MinDriver    int    `json:"min_driver"`
	Precompile   bool
}

func checkOne(t testing.TB, path, gpu string) checkFinding {
	t.Helper()
	r, code := runJSON[checkResult](t, "check", path, "--arch", gpu)
	found := r.Files[0].GPUs[0]
	if (code == 1) != (found.Verdict == "nothing") {
		t.Errorf("%s on %s: exit %d with the verdict %s", path, gpu, code, found.Verdict)
	}
	return found
}

func TestCheckSaysThatItPassed(t *testing.T) {
	t.Parallel()
	for gpu, want := range map[string]struct{ ok, flags bool }{"L4": {true, false}, "B200": {true, true}, "P100": {false, true}} {
		printed := testkit.Try(t, "", nil, testkit.Cuthin(t), "check", fixtureBin(t, "sample.dll"), "--arch", gpu).Stdout
		if strings.Contains(printed, "\nok: ") != want.ok || strings.Contains(printed, "-gencode") != want.flags {
			t.Errorf("%s: want %+v:\n%s", gpu, want, printed)
		}
	}
}

func TestCheckReadsBareCode(t *testing.T) {
	t.Parallel()
	// What each architecture's cubin runs on, of those that check is asked about.
	const gpus = "75,80,86,89,90,100,103,120,121"
	runsOn := map[string]string{
		"sm_75": "75", "sm_80": "80 86 89", "sm_86": "86 89", "sm_90": "90", "sm_90a": "90", "sm_100": "100 103", "sm_100a": "100",
		"sm_100f": "100 103", "sm_103f": "103", "sm_120a": "120", "sm_120f": "120 121", "sm_121a": "121",
	}
	for toolkit, want := range map[string]struct {
		cubinDriver, ptxDriver int
		isa                    string
	}{"12.9": {525, 575, "8.8"}, "13.1": {580, 590, "9.1"}} {
		t.Run(toolkit, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			for arch, runs := range runsOn {
				testkit.Run(t, dir, cudaTool(t, toolkit, "ptxas"), "-arch", arch, emptyPTX(t, arch), "-o", arch)
				r, _ := runJSON[checkResult](t, "check", filepath.Join(dir, arch), "--arch", gpus)
				var native []string
				for _, found := range r.Files[0].GPUs {
					if found.Verdict == "native" {
						native = append(native, strings.TrimPrefix(found.GPU, "sm_"))
					}
				}
				got := fmt.Sprint(r.Files[0].Format, r.Files[0].Has, native, r.Files[0].GPUs[0].MinDriver)
				if want := fmt.Sprintf("cubin[%s] [%s] %d", arch, runs, want.cubinDriver); got != want {
					t.Errorf("got %s, want %s", got, want)
				}
			}

			testkit.Run(t, dir, cudaTool(t, toolkit, "ptxas"), "-c", "-arch", "sm_80", emptyPTX(t, "sm_80"), "-o", "rdc")
			testkit.Run(t, dir, cudaTool(t, toolkit, "nvlink"), "-arch", "sm_80", "-o", "linked", testkit.WriteFile(t, filepath.Join(dir, "rdc.cubin"), testkit.ReadFile(t, filepath.Join(dir, "rdc"))))
			for name, relocatable := range map[string]bool{"rdc": true, "linked": false, "sm_80": false} {
				if reasons := fmt.Sprint(checkOne(t, filepath.Join(dir, name), "A100").Reasons); strings.Contains(reasons, "relocatable") != relocatable {
					t.Errorf("%s: %s", name, reasons)
				}
			}

			ptx := compileKernel(t, toolkit, "k.ptx", "-ptx -arch=compute_100f")
			found := checkOne(t, ptx, "sm_103")
			if found.Verdict != "jit" || found.PTXVersion != want.isa || found.MinDriver != want.ptxDriver || found.Precompile || found.PTXSize != int64(len(testkit.ReadFile(t, ptx))) {
				t.Errorf("PTX: %+v", found)
			}
			wantText(t, fmt.Sprint(checkOne(t, ptx, "sm_120").Reasons), "compute_100f, runs only on 10.x")
		})
	}
}

// The real thin --precompile is the judge of whether check was right to recommend it.
func TestCheckRecommendsPrecompileWhereItWorks(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		flags string
		works bool
	}{
		"whole.o":    {"-c compute_80", true},
		"rdc.o":      {"-dc compute_80", false},
		"rdc.fatbin": {"-fatbin -rdc=true compute_80", false},
		"linked.so":  {"-shared -rdc=true -cudart shared -Xcompiler -fPIC sm_80 compute_80", false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			input, dir := compileKernel(t, "12.9", name, c.flags), t.TempDir()
			before := checkOne(t, input, "sm_90")
			env := []string{"CUDA_HOME=" + testkit.CUDA(t, "12.9"), "XDG_CACHE_HOME=" + dir}
			if r := testkit.Try(t, dir, env, testkit.Cuthin(t), "thin", input, "--arch", "sm_90", "--precompile", "-o", "out"); r.Code != 0 {
				t.Fatal(r.Stderr)
			}
			after := checkOne(t, filepath.Join(dir, "out"), "sm_90")
			if before.Verdict != "jit" || before.PTXSize == 0 || before.Precompile != c.works || (after.Verdict == "native") != c.works {
				t.Errorf("before: %+v\nafter: %+v", before, after)
			}
		})
	}
}

func TestCheckFlagsServeTheGPUs(t *testing.T) {
	t.Parallel()
	const gpus = "P100,GTX1060,A100,L4,9.0a"
	advice, _ := runJSON[checkResult](t, "check", "--arch", gpus)
	built := compileKernel(t, "12.9", "k.fatbin", "-fatbin "+strings.Join(advice.Build.Gencode, " "))
	r, code := runJSON[checkResult](t, "check", built, "--arch", gpus, "--fail-on", "jit,partial")
	if want := []string{"sm_60", "sm_80", "sm_90a"}; code != 0 || !slices.Equal(r.Files[0].Has, want) {
		t.Errorf("exit %d for a build of %q, want %q", code, r.Files[0].Has, want)
	}
}

func TestCheckNamesToolkitsThatKnowTheGPU(t *testing.T) {
	t.Parallel()
	for _, toolkit := range bothToolkits {
		ptxas := cudaTool(t, toolkit, "ptxas")
		help := testkit.Run(t, "", ptxas, "--help")
		for _, gpu := range fatbin.Known() {
			advice, _ := runJSON[checkResult](t, "check", "--arch", gpu.String())
			var from, to, version float64 = 0, 99, 0
			fmt.Sscan(toolkit, &version)
			if n, _ := fmt.Sscanf(advice.Build.Toolkit, "CUDA %g to %g", &from, &to); n == 0 {
				t.Fatalf("%v: %s", gpu, advice.Build.Toolkit)
			}
			if knows := strings.Contains(help, "'"+gpu.String()+"'"); knows != (from <= version && version <= to) {
				t.Errorf("%v needs %s, but ptxas %s knows it: %v", gpu, advice.Build.Toolkit, toolkit, knows)
			}
		}
	}
}
