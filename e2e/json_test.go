//go:build unix

package e2e

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/cuthin/cuthin/internal/testkit"
)

// sampleWheel returns the wheel of a project called a, and leaves its files in the folder wheel.
func (r folderRig) sampleWheel() string {
	r.write("wheel/a/libsample.so", r.fixture("libsample.so"))
	r.write("wheel/a-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: a\nVersion: 1\n")
	r.write("wheel/a-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: py3-none-linux_x86_64\n")
	r.write("wheel/a-1.dist-info/RECORD", r.record("wheel", "a/libsample.so", "a-1.dist-info/METADATA", "a-1.dist-info/WHEEL")+"a-1.dist-info/RECORD,,\r\n")
	var wheel bytes.Buffer
	archive := zip.NewWriter(&wheel)
	r.must(archive.AddFS(os.DirFS(r.path("wheel"))))
	r.must(archive.Close())
	return wheel.String()
}

// smallProject writes a library and a test in the folder project, and returns the variable that names a toolkit for them.
func (r folderRig) smallProject() string {
	r.write("project/cuthin.toml", "arch = ['sm_90']\n[[library]]\nname = 'a'\nsources = ['a.cu']\nexports = ['a']\n"+
		"[[program]]\nname = 't'\nsources = ['t.c']\ntest = true\n")
	r.write("project/t.c", "int main(void) {}")
	r.write("project/a.cu", `__global__ void k() {} extern "C" void a() { k<<<1, 1>>>(); }`)
	return "CUDA_HOME=" + testkit.CUDA(r, "12.9")
}

// A new command fails here until it has a line.
func TestEveryCommandPrintsJSON(t *testing.T) {
	t.Parallel()
	arguments := map[string]string{
		"thin":           "libsample.so --arch 90 -o small.so",
		"verify":         "libsample.so libsample.so --arch 90",
		"inspect":        "libsample.so",
		"check":          "libsample.so --arch 90",
		"blame":          "libsample.so",
		"diff":           "scale.o libsample.so",
		"prune":          "scale.o -arch sm_90 -o pruned.o",
		"build":          "-f project --dry-run",
		"release":        "-f project",
		"test":           "-f project",
		"install":        "-f project --prefix installed",
		"init":           "fresh",
		"doctor":         "",
		"wheel":          "a-1-py3-none-linux_x86_64.whl --arch 90 -o wheels",
		"symbols list":   "sample.dll",
		"symbols diff":   "sample.lib sample.dll",
		"symbols audit":  "sample.dll",
		"symbols def":    "sample.dll",
		"symbols implib": "sample.dll -o new.lib",
		"completion":     "bash",
		"help":           "thin",
	}
	r := newFolderRig(t)
	r.must(os.CopyFS(r.dir, os.DirFS(testkit.Path(t, "testdata", "bin"))))
	env := []string{r.smallProject()}
	r.write("a-1-py3-none-linux_x86_64.whl", r.sampleWheel())

	var fields []string
	for _, c := range allCommands(t) {
		if c.Commands != nil {
			continue
		}
		name := strings.TrimPrefix(c.Name, "cuthin ")
		args, ok := arguments[name]
		if !ok {
			t.Errorf("%s has no line in this test", c.Name)
			continue
		}
		delete(arguments, name)
		// The exit code is not judged: doctor and audit may well find something.
		result := testkit.Try(t, r.dir, env, testkit.Cuthin(t), strings.Fields(name+" "+args+" --json")...)
		printed := jsonFields(t, name+": ", result.Stdout)
		if name != "doctor" { // whose fields depend on the machine
			fields = append(fields, printed...)
		}
		r.failsInJSON(2, name+" --no-such-flag", "--no-such-flag")
	}
	r.equal("commands that help does not list", arguments, map[string]string{})
	keepsPromise(t, "json.txt", fields)
}

// failsInJSON requires one JSON value, whose error mentions cause.
func (r folderRig) failsInJSON(code int, line, cause string) {
	r.Helper()
	var failure struct{ Error string }
	result := r.cuthin(code, line+" --json")
	r.must(json.Unmarshal([]byte(result.Stdout), &failure))
	r.says(failure.Error, cause)
	r.says(result.Stderr, failure.Error)
}

func TestFailurePrintsJSON(t *testing.T) {
	t.Parallel()
	r := newFolderRig(t)
	r.failsInJSON(2, "", "expected one of")
	r.failsInJSON(2, "frobnicate", "frobnicate")
	r.failsInJSON(2, "thin gone --arch 90", "say where to write")
	for _, line := range []string{
		"thin gone --arch 90 -o out", "verify gone gone --arch 90", "prune gone -arch sm_90 -o out", "build -f gone", "release -f gone",
		"wheel gone-1-py3-none-any.whl --arch 90 -o out", "symbols list gone", "symbols def gone",
	} {
		r.failsInJSON(1, line, "gone")
	}
}
