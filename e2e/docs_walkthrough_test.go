//go:build linux

package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cuthin/cuthin/internal/testkit"
)

// follow types a page's commands, which are in so many blocks, into one shell.
// It finds cuthin, and more programs in the given folders.
func follow(t *testing.T, page string, blocks int, dir string, env []string, path ...string) {
	script := strings.Join(codeBlocks(t, readPage(t, page), "sh", blocks), "")
	path = append(path, filepath.Dir(testkit.Cuthin(t)), os.Getenv("PATH"))
	env = append(env, "PATH="+strings.Join(path, ":"))
	if r := testkit.Try(t, dir, env, "sh", "-exc", script); r.Code != 0 {
		t.Fatalf("exit %d:\n%s%s", r.Code, r.Stdout, r.Stderr)
	}
}

func TestDocsDeployersWalkThrough(t *testing.T) {
	t.Parallel()
	r := newImageRig(t)
	library := r.fixture("libsample.so")
	r.write("site-packages/blur/libsample.so", library)
	serve := r.layout("serve")
	serve.tag(serve.image("amd64", "gzip", tarOf(t, tarFile("libsample.so", library))))
	follow(t, "docs/deploying.md", 4, r.dir, nil)

	r.says(r.cuthin(1, "check small --arch A100").Stdout, "lost kernels")
	r.cuthin(0, "check oci:serve:v1 --arch T4")
	r.cuthin(0, "check oci:serve:v1-sm_80 --arch A100")
	r.cuthin(1, "check oci:serve:v1-sm_90 --arch A100")
}

func TestDocsMaintainersWalkThrough(t *testing.T) {
	t.Parallel()
	python := testkit.PyTool(t, "python")
	p := newBuildProject(t, nil)
	follow(t, "docs/publishing.md", 4, p.dir, append(p.environ(), "CUTHIN_ARCH=sm_90"), filepath.Dir(python))
	onA100 := testkit.Try(t, p.dir, []string{"CUTHIN_ARCH=sm_80"}, p.path("blur/try/bin/python"), "-c", "import blur")
	wantText(t, onA100.Stderr, "lacks kernels for sm_80", `pip install "blur[sm80]`)
}
