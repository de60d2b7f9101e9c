package e2e

import (
	"regexp"
	"testing"

	"github.com/cuthin/cuthin/internal/testkit"
)

// namedGoBlock matches a block of Go, with the file's name that ends the sentence before it.
var namedGoBlock = regexp.MustCompile("`([\\w/]+\\.go)`:\n\n```go\n((?s).*?)```")

// The examples of docs/go.md are the promised Go names. They run here as a user's would, in another module.
func TestDocsFromGo(t *testing.T) {
	t.Parallel()
	page := readPage(t, "docs/go.md")
	p := newBuildProject(t, nil)
	p.cuthin("init", "kernels", "--clone", testkit.Path(t))
	p.dir = p.path("kernels")
	p.env = []string{"MAGEFILE_CACHE=" + t.TempDir(), "GOFLAGS=", "GOWORK=off"}

	files := namedGoBlock.FindAllStringSubmatch(page, -1)
	codeBlocks(t, page, "go", len(files)) // no block is left out
	for _, file := range files {
		p.write(file[1], file[2])
	}
	for _, tr := range transcripts(t, page) {
		r := testkit.Try(t, p.dir, p.environ(), "sh", "-c", tr.command)
		if r != (testkit.Result{Stdout: tr.output}) {
			t.Errorf("%s: exit %d, and it printed:\n%s%s\nThe page shows:\n%s", tr.command, r.Code, r.Stdout, r.Stderr, tr.output)
		}
	}
	p.equal("the cubins of the thinned library", p.cubins("small/libkernels.so"), []string{"sm_90"})
	p.equal("the exports of the library with no manifest", p.exports("plugins/libsquare.so"), []string{"kernels_square"})
}
