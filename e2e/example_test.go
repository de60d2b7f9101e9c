package e2e

import (
	"regexp"
	"strings"
	"testing"

	"github.com/cuthin/cuthin/internal/testkit"
)

// This is the one test of the default suite that builds testdata/example, which takes over a minute of processor time.
func TestExampleShowsThePoint(t *testing.T) {
	t.Parallel()
	p := copyBuildProject(t, "example", "example", testkit.CUDA(t, "12.9"))
	table := p.cuthin("release")
	t.Log("\n" + table)

	// The README's table, but for the sizes, which depend on the host compiler.
	sizes := regexp.MustCompile(` +[\d.]+ .iB +\d+% +[\d.]+ .iB +| {2,}`)
	want := "$ (cd testdata/example && cuthin release)\n" + sizes.ReplaceAllString(table, " ") + "```"
	if !strings.Contains(sizes.ReplaceAllString(readPage(t, "README.md"), " "), want) {
		t.Errorf("the README does not show:\n%s", table)
	}

	variants := p.releaseRecord().Libraries[0].Variants
	exports := []string{"blur_error", "blur_image", "blur_running_sums", "blur_sort", "blur_sort_16"}
	demo := p.cc("demo.c", "-Iinclude")
	for _, v := range variants[1:] {
		if share := 100 * float64(v.Size) / float64(variants[0].Size); share > 35 {
			t.Errorf("%s is %.0f%% of the fat library", v.Name, share)
		}
		p.equal(v.Name+": exports", p.exports("dist/"+v.Path), exports)
		// With no GPU to be seen, it opens and runs as far as its first CUDA call.
		r := testkit.Try(t, p.dir, []string{"CUDA_VISIBLE_DEVICES="}, demo, "dist/"+v.Path)
		if r.Code != 3 || !strings.HasPrefix(r.Stdout, "CUDA error") {
			t.Errorf("the demo with %s: %+v", v.Name, r)
		}
	}
}
