package e2e

import (
	"regexp"
	"strings"
	"testing"

	"github.com/cuthin/cuthin/internal/testkit"
)

var symbolsExample = regexp.MustCompile("(?m)^\\$ cuthin (.*)\n((?:(?:[^$`\n].*)?\n)*)")

// followsDocs runs the commands in one section of docs/symbols.md. Each must
// print what the page shows, up to a line of three dots.
func (d symbolsDir) followsDocs(heading string) {
	d.Helper()
	_, section, _ := strings.Cut(string(testkit.ReadFile(d, testkit.Path(d, "docs", "symbols.md"))), "\n"+heading+"\n")
	section, _, _ = strings.Cut(section, "\n## ")
	examples := symbolsExample.FindAllStringSubmatch(section, -1)
	if examples == nil {
		d.Fatalf("no command under %q", heading)
	}
	for _, example := range examples {
		r := testkit.Try(d, d.dir, nil, testkit.Cuthin(d), strings.Fields(example[1])...)
		want, cut := strings.CutSuffix(example[2], "...\n")
		if got := r.Stdout; r.Stderr != "" || got != want && !(cut && strings.HasPrefix(got, want)) {
			d.Errorf("cuthin %s printed:\n%s%s\nThe page shows:\n%s", example[1], got, r.Stderr, example[2])
		}
	}
}

func TestSymbolsDocs(t *testing.T) {
	t.Parallel()
	d := newSymbolsDir(t, "symbols/testdata/api.dll", "symbols/testdata/api.lib")
	d.write("old.def", "LIBRARY api\nEXPORTS\nadd @4\ncounter\nmultiply\nnap\nrenamed\nsecret @7 NONAME\ntable DATA\n")
	d.followsDocs("## Listing exports")
	d.followsDocs("## Comparing two files")
	d.followsDocs("## Writing import libraries and .def files")
}
