package wheel

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cuthin/cuthin/internal/testkit"
)

func saved(t *testing.T, dir string, w *Wheel) string {
	t.Helper()
	return testkit.WriteFile(t, filepath.Join(dir, w.Name.String()), written(t, w))
}

func TestIndexGrows(t *testing.T) {
	dist, index := t.TempDir(), t.TempDir()
	w := open(t, sampleName, sample())
	local := saved(t, dist, marked(t, w, StyleLocal, "x1"))
	var jobs errgroup.Group
	for _, path := range []string{
		local,
		saved(t, dist, marked(t, w, StyleName, "x1")),
		saved(t, dist, marked(t, w, StyleVariant, "x1")),
		saved(t, dist, marked(t, w, StyleVariant, "x2")),
	} {
		jobs.Go(func() error { return AddToIndex(t.Context(), index, path) })
	}
	if err := jobs.Wait(); err != nil {
		t.Fatal(err)
	}

	read := func(rel string) []byte { return testkit.ReadFile(t, filepath.Join(index, rel)) }
	list := read("my-pkg/my_pkg-1.0-variants.json")
	for page, links := range map[string][]string{
		"index.html": {`<a href="my-pkg/">my-pkg</a>`, `<a href="my-pkg-gpu/">my-pkg-gpu</a>`},
		"my-pkg/index.html": {
			fmt.Sprintf(`<a href="my_pkg-1.0%%2Bx1-py3-none-linux_x86_64.whl#sha256=%x" data-requires-python="&gt;=3.9,&lt;4" data-core-metadata="sha256=%x">`,
				sha256.Sum256(testkit.ReadFile(t, local)), sha256.Sum256(read("my-pkg/"+filepath.Base(local)+".metadata"))),
			"-x1.whl</a>", "-x2.whl</a>",
			fmt.Sprintf(`<a href="my_pkg-1.0-variants.json#sha256=%x">`, sha256.Sum256(list)),
		},
	} {
		text := string(read(page))
		for _, link := range links {
			if !strings.Contains(text, link) || strings.Count(text, "<a ") != len(links) {
				t.Errorf("%s should have %d links, among them %s:\n%s", page, len(links), link, text)
			}
		}
	}
	const want = `[{"namespace":["acme"]},{"x1":{"acme":{"chip":["x1_real"]}},"x2":{"acme":{"chip":["x2_real"]}}}]`
	if got := validVariants(t, string(list)); got != want {
		t.Errorf("the index lists %s, want %s", got, want)
	}
}

func TestAPublishedWheelNeverChanges(t *testing.T) {
	index := t.TempDir()
	w := open(t, sampleName, sample())
	first := saved(t, t.TempDir(), marked(t, w, StyleLocal, "x1"))
	for range 2 {
		if err := AddToIndex(t.Context(), index, first); err != nil {
			t.Fatal(err)
		}
	}
	redated := w.Dated(time.Unix(1e9, 0))
	fresh := saved(t, t.TempDir(), marked(t, redated, StyleLocal, "x2"))
	clashing := saved(t, t.TempDir(), marked(t, redated, StyleLocal, "x1"))
	wantError(t, AddToIndex(t.Context(), index, fresh, clashing), "already in the index with other contents")
	left, _ := filepath.Glob(filepath.Join(index, "my-pkg", "*.whl"))
	if len(left) != 1 || !bytes.Equal(testkit.ReadFile(t, left[0]), testkit.ReadFile(t, first)) {
		t.Errorf("the index should hold only the first wheel, unchanged; it has %q", left)
	}
}

func TestALabelHasOneMeaning(t *testing.T) {
	dir := t.TempDir()
	first := marked(t, open(t, sampleName, sample()), StyleVariant, "x1")
	saved(t, dir, first)
	second, err := open(t, strings.Replace(sampleName, "py3", "cp312", 1), sample()).Marked(StyleVariant, "x1", Property{"acme", "chip", "other"})
	if err != nil {
		t.Fatal(err)
	}
	saved(t, dir, second)
	_, err = WriteVariantList(dir, first.Name)
	wantError(t, err, `its label "x1" has other properties`)
}
