package e2e

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/inspect"
	"github.com/cuthin/cuthin/internal/testkit"
	"github.com/cuthin/cuthin/thin"
)

// verdictInputs builds a file of each kind, with and without a device link, and
// returns their folder. All of them are native on sm_86.
func verdictInputs(t *testing.T) string {
	dir := t.TempDir()
	for _, name := range []string{"a", "b", "r", "s"} {
		testkit.WriteFile(t, filepath.Join(dir, name+".cu"), "__global__ void "+name+"(float *p) { *p = 1; }\n")
	}
	testkit.WriteFile(t, filepath.Join(dir, "main.c"), "int main(void) { return 0; }\n")
	testkit.WriteFile(t, filepath.Join(dir, "linked.s"), `
	.section .nv_fatb,"dr"
result:	.incbin "rlink.fatbin"
	.section __nv_rel,"dr"
input:	.incbin "r.fatbin"
	.section .nvFatBi,"dw"
	.long 0x466243b1, 1
	.quad input, 0
	.long 0x466243b1, 2
	.quad result, 0
`)
	nvcc := cudaTool(t, "12.9", "nvcc") + " -Wno-deprecated-gpu-targets -Xcompiler -fPIC -cudart shared -cudadevrt none"
	for line := range strings.Lines(strings.ReplaceAll(`
		NVCC -c a.cu -gencode arch=compute_80,code=sm_80 -gencode arch=compute_90,code=sm_90
		NVCC -c b.cu -arch sm_86
		NVCC -dc r.cu -arch sm_80
		NVCC -dc s.cu -arch sm_86
		NVCC -dlink r.o -arch sm_80 -o rlink.o
		NVCC -dlink a.o -arch compute_80 -o idle.o
		NVCC -shared a.o b.o -o default.so
		NVCC -shared a.o b.o -arch compute_80 -o empty.so
		NVCC -shared a.o r.o -arch sm_86 -o linked.so
		gcc -shared b.o r.o rlink.o idle.o -o twice.so
		gcc -shared r.o -o unlinked.bad
		gcc -shared r.o s.o rlink.o -o half.bad
		gcc main.c -no-pie b.o r.o rlink.o idle.o -Wl,--unresolved-symbols=ignore-all -o twice.exe
		ar rc all.a a.o b.o r.o rlink.o idle.o
		objcopy -O binary -j __nv_relfatbin r.o r.fatbin
		objcopy -O binary -j .nv_fatbin rlink.o rlink.fatbin
		clang-19 --target=x86_64-pc-windows-msvc -c linked.s -o linked.obj
		lld-link-19 /dll /noentry /nodefaultlib /out:linked.dll linked.obj`[1:], "NVCC", nvcc)) {
		words := strings.Fields(line)
		testkit.Run(t, dir, testkit.Tool(t, words[0]), words[1:]...)
	}
	both := slices.Concat(testkit.ReadFile(t, fixturePath(t, "lz4.fatbin")), testkit.ReadFile(t, fixturePath(t, "scale.fatbin")))
	testkit.WriteFile(t, filepath.Join(dir, "both.fatbin"), both)
	return dir
}

func TestCheckVerdicts(t *testing.T) {
	t.Parallel()
	dir := verdictInputs(t)
	whole := []string{fixturePath(t, "sample.dll"), fixturePath(t, "libsample.so")}
	for name := range strings.FieldsSeq("a.o r.o rlink.o default.so empty.so linked.so twice.so twice.exe all.a linked.obj linked.dll both.fatbin") {
		whole = append(whole, filepath.Join(dir, name))
	}

	t.Run("whole files are native", func(t *testing.T) {
		for _, path := range whole {
			if found := checkOne(t, path, "86"); found.Verdict != "native" {
				t.Errorf("%s: %+v", path, found)
			}
		}
	})
	t.Run("losing code never improves them", func(t *testing.T) {
		for _, path := range whole {
			verdictsNeverImprove(t, path)
		}
	})
	t.Run("an emptied file is refused", func(t *testing.T) {
		// nvcc's idle fatbin keeps its cubin for sm_52.
		mustCuthin(t, dir, "prune", "-arch", "sm_52", "default.so", "-o", "emptied")
		r := testkit.Try(t, dir, nil, testkit.Cuthin(t), "thin", "emptied", "--arch", "52", "--dry-run")
		if r.Code != 1 || !strings.Contains(r.Stderr, "an earlier run") {
			t.Errorf("%+v", r)
		}
	})
	t.Run("a missing device link fails", func(t *testing.T) {
		wantUnloadable(t, filepath.Join(dir, "unlinked.bad"), "never device-linked")
		wantUnloadable(t, filepath.Join(dir, "half.bad"), "never device-linked")
	})
}

// verdictsNeverImprove thins and prunes a file in seeded chains of three steps.
func verdictsNeverImprove(t *testing.T, path string) {
	ranks := []inspect.Verdict{inspect.Nothing, inspect.Partial, inspect.Unjudged, inspect.JIT, inspect.Native}
	var gpus []fatbin.Arch
	var targets fatbin.List
	for _, number := range []int{52, 61, 75, 80, 86, 87, 89, 90, 100, 120} {
		gpu := fatbin.Arch{Number: number}
		gpus, targets = append(gpus, gpu), append(targets, fatbin.Target{Arch: gpu, Cubin: true})
	}
	variant := filepath.Join(t.TempDir(), "variant")
	verdicts := func(data []byte) (all []inspect.Verdict) {
		report, err := inspect.Check(t.Context(), []string{testkit.WriteFile(t, variant, data)}, inspect.CheckOptions{Targets: targets})
		if err != nil {
			t.Fatalf("%s: %v", path, err)
		}
		file := report.Files[0]
		if file.Unloadable != "" {
			t.Fatalf("%s: %s", path, file.Unloadable)
		}
		if len(file.GPUs) == 0 { // no fatbin is left
			return slices.Repeat([]inspect.Verdict{inspect.Nothing}, len(gpus))
		}
		for _, found := range file.GPUs {
			all = append(all, found.Verdict)
		}
		return all
	}

	random := rand.New(rand.NewPCG(1, 2))
	step := func(data []byte) (out []byte, how string) {
		gpu := gpus[random.IntN(len(gpus))]
		opts := thin.Options{Targets: fatbin.List{{Arch: gpu, Cubin: true}}, AllowUnserved: true, Deep: random.IntN(2) == 0, KeepPTX: random.IntN(4) == 0}
		how = fmt.Sprintf("thinning with %+v", opts)
		switch way := random.IntN(3); {
		case way == 0 && slices.Contains([]string{".o", ".a"}, filepath.Ext(path)):
			dir, code := t.TempDir(), []string{"sm_", "compute_"}[random.IntN(2)]+gpu.Short()
			testkit.WriteFile(t, filepath.Join(dir, "in"+filepath.Ext(path)), data)
			testkit.Run(t, dir, cudaTool(t, "12.9", "nvprune"), "-arch", code, "in"+filepath.Ext(path), "-o", "out")
			return testkit.ReadFile(t, filepath.Join(dir, "out")), "nvprune -arch " + code
		case way == 1:
			how = "dropping entries at random"
			opts.Keep = func(entries []fatbin.Entry, _ bool) (keep []int) {
				for i := range entries {
					if random.IntN(3) > 0 {
						keep = append(keep, i)
					}
				}
				return keep
			}
		}
		in, err := thin.Open(bytes.NewReader(data), int64(len(data)))
		if err != nil {
			t.Fatalf("%s: %v", path, err)
		}
		if opts.Keep == nil && in.CheckLost(opts.Targets) != nil {
			return data, "a refusal"
		}
		plan, err := in.Plan(t.Context(), opts)
		if err == nil {
			out, err = io.ReadAll(io.NewSectionReader(plan, 0, plan.Size()))
		}
		if err != nil {
			t.Fatalf("%s: %s: %v", path, how, err)
		}
		return out, how
	}

	worsened := false
	for range 20 {
		data := testkit.ReadFile(t, path)
		before := verdicts(data)
		for range 3 {
			out, how := step(data)
			after := verdicts(out)
			for i, gpu := range gpus {
				if slices.Index(ranks, after[i]) > slices.Index(ranks, before[i]) {
					t.Fatalf("%s on %v: %s turned %s into %s", path, gpu, how, before[i], after[i])
				}
			}
			worsened = worsened || !slices.Equal(before, after)
			data, before = out, after
		}
	}
	if !worsened {
		t.Errorf("%s: no step changed a verdict", path)
	}
}
