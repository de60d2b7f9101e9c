package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/testkit"
)

// A transcript is a command that a page shows after "$ ", and the lines below it.
type transcript struct{ command, output string }

func transcripts(t testing.TB, text string) (all []transcript) {
	t.Helper()
	for _, m := range regexp.MustCompile("(?m)^\\$ (.*)\n((?:(?:[^$`\n].*)?\n)*)").FindAllStringSubmatch(text, -1) {
		all = append(all, transcript{m[1], m[2]})
	}
	if all == nil {
		t.Fatal("the page shows no command")
	}
	return all
}

func readPage(t testing.TB, page string) string {
	return string(testkit.ReadFile(t, testkit.Path(t, page)))
}

// run types the command into a shell that finds cuthin, and more programs in the
// given folders, and returns what a terminal would show.
func (tr transcript) run(t testing.TB, dir string, path ...string) string {
	path = append(path, filepath.Dir(testkit.Cuthin(t)), os.Getenv("PATH"))
	return testkit.Try(t, dir, []string{"PATH=" + strings.Join(path, ":")}, "sh", "-c", tr.command+" 2>&1").Stdout
}

// The examples of these pages run from the root of the repository.
func TestDocsShowRealOutput(t *testing.T) {
	t.Parallel()
	for _, page := range []string{"README.md", "docs/thinning.md", "docs/verifying.md", "docs/checking.md", "docs/existing-builds.md"} {
		t.Run(page, func(t *testing.T) {
			dir := t.TempDir()
			if err := os.Symlink(testkit.Path(t, "testdata"), filepath.Join(dir, "testdata")); err != nil {
				t.Fatal(err)
			}
			for _, tr := range transcripts(t, readPage(t, page)) {
				if strings.Contains(tr.command, "cuthin release") {
					continue // TestExampleShowsThePoint runs this build
				}
				if strings.Contains(tr.command, "site-packages") {
					continue // TestFolderPage makes this folder
				}
				var path []string
				if strings.HasPrefix(tr.command, "nvcc") {
					path = []string{filepath.Join(testkit.CUDA(t, "13.1"), "bin")}
				}
				if got := tr.run(t, dir, path...); got != tr.output {
					t.Errorf("%s printed:\n%s\nThe page shows:\n%s", tr.command, got, tr.output)
				}
			}
		})
	}
}

// anchors returns the fragments that lead to a page's headings, as GitHub spells them.
func anchors(page string) (all []string) {
	punctuation := regexp.MustCompile(`[^\w -]`)
	for _, m := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(page, -1) {
		all = append(all, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(m[1]), ""), " ", "-"))
	}
	return all
}

func TestDocsLinksLeadSomewhere(t *testing.T) {
	t.Parallel()
	pages, _ := filepath.Glob(testkit.Path(t, "docs", "*.md"))
	links := 0
	for _, page := range append(pages, testkit.Path(t, "README.md"), testkit.Path(t, "CHANGELOG.md")) {
		for _, m := range regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`).FindAllStringSubmatch(string(testkit.ReadFile(t, page)), -1) {
			links++
			target := page
			if m[1] != "" {
				target = filepath.Join(filepath.Dir(page), m[1])
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s links to %s: %v", page, m[1], err)
			} else if m[2] != "" && !slices.Contains(anchors(string(testkit.ReadFile(t, target))), m[2]) {
				t.Errorf("%s links to %s#%s, and there is no such heading", page, m[1], m[2])
			}
		}
	}
	if links == 0 {
		t.Error("no link was found")
	}
}

func TestDocsAreAllInTheReadme(t *testing.T) {
	t.Parallel()
	_, table, _ := strings.Cut(readPage(t, "README.md"), "\n## Documentation\n")
	pages, _ := filepath.Glob(testkit.Path(t, "docs", "*.md"))
	if len(pages) == 0 {
		t.Fatal("no page was found")
	}
	for _, page := range pages {
		if name := "docs/" + filepath.Base(page); !strings.Contains(table, "]("+name+")") {
			t.Errorf("the README's table lacks %s", name)
		}
	}
}

func TestDocsNameTheArchitecturesOfProducts(t *testing.T) {
	t.Parallel()
	rows := regexp.MustCompile("(?m)^\\| `(.+)` \\| `(.+)` \\|").FindAllStringSubmatch(readPage(t, "docs/concepts.md"), -1)
	if len(rows) == 0 {
		t.Fatal("the table of products is gone")
	}
	for _, row := range rows {
		if list, err := (fatbin.Parser{}).Parse(row[1]); err != nil || list.String() != row[2] {
			t.Errorf("%s is understood as %v, %v; the page says %s", row[1], list, err, row[2])
		}
	}
}
