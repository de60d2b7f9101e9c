//go:build corpus

package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cuthin/cuthin/internal/testkit"
)

func TestPublishCorpusWheelsInTheNameStyle(t *testing.T) {
	for name, installer := range map[string]string{"xgboost": "pip", "cupy": "uv"} {
		t.Run(name, func(t *testing.T) {
			input, index, wheels := testkit.CorpusWheel(t, name), t.TempDir(), t.TempDir()
			result := wheelThin(t, nil, input, "--arch", "80,90", "--style", "name", "--index", index, "-o", wheels, "--max-size", "100MB")
			t.Log(result.notices)
			mustCuthin(t, "", "verify", input, result.Wheels[0].Output, "--arch", "80")
			made, _ := filepath.Glob(filepath.Join(wheels, "*.whl"))
			t.Log(testkit.Run(t, "", testkit.Corpus(t, "twine"), append([]string{"check"}, made...)...))

			// Empty wheels stand for the requirements, since no other index is asked. The corpus has those that are imported.
			install := []string{"--index-url", wheelServe(t, filepath.Join(index, "all"))}
			for _, stem := range strings.Fields("numpy-2.1 scipy-1 nvidia_nccl_cu13-2 cuda_pathfinder-1.10 nvmath_python-1.1 cuda_bindings-12.9 cuda_core-1") {
				install = append(install, "--find-links", filepath.Dir(wheelPack(t, stem, "any", nil)))
			}
			project := strings.TrimSuffix(result.Wheels[0].Project, "-gpu")
			e := newWheelEnv(t, installer)
			e.pip("install", append(install, project+"[sm80]")...)

			tools := filepath.Dir(filepath.Dir(testkit.PyTool(t, "python")))
			numpy, _ := filepath.Glob(filepath.Join(tools, "lib", "python3*", "site-packages"))
			imports := "PYTHONPATH=" + testkit.CorpusImports(t) + string(os.PathListSeparator) + numpy[0]
			code := "try: import " + name + "; print(" + name + ".__file__)\nexcept ImportError as error: print(error)"
			wheelWant(t, "the import with no GPU", e.run(code, imports, "CUDA_VISIBLE_DEVICES="), e.site())
			wheelWant(t, "the import on sm_80", e.run(code, imports, "CUTHIN_ARCH=80"), e.site())
			stopped := e.run(code, imports, "CUTHIN_ARCH=90")
			wheelWant(t, "the import on sm_90", stopped, "lacks kernels for sm_90")
			e.follow(stopped, wheels)
			wheelWant(t, "the import after the advice", e.run(code, imports, "CUTHIN_ARCH=90"), e.site())
		})
	}
}
