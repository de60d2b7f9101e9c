package e2e

import (
	"strings"
	"testing"
)

// followsDocs runs the commands in one section of docs/symbols.md. Each must
// print what the page shows, up to a line of three dots.
func (d symbolsDir) followsDocs(heading string) {
	d.Helper()
	_, section, _ := strings.Cut(readPage(d, "docs/symbols.md"), "\n"+heading+"\n")
	section, _, _ = strings.Cut(section, "\n## ")
	for _, tr := range transcripts(d, section) {
		want, cut := strings.CutSuffix(tr.output, "...\n")
		if got := tr.run(d, d.dir); got != want && !(cut && strings.HasPrefix(got, want)) {
			d.Errorf("%s printed:\n%s\nThe page shows:\n%s", tr.command, got, tr.output)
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
