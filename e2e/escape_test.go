//go:build unix

package e2e

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/cuthin/cuthin/internal/testkit"
)

func TestNamesCannotSteerTheTerminal(t *testing.T) {
	t.Parallel()
	r := newFolderRig(t)
	const odd = "a\x1b[31m\u009b\u202e\r\x7f\nforged"
	library := r.fixture("libsample.so")
	r.write("t/"+odd+".so", library)
	r.write("t/"+odd+".cut.so", library[:5000])
	for _, line := range []string{
		"thin t --arch 90 --dry-run", "thin t --arch 90 -o NAME", "thin t/NAME.cut.so --arch 90 -o out", "thin t/NAME.so --arch NAME -o out",
		"inspect t", "check t --arch 90", "verify t/NAME.so t/NAME.cut.so --arch 90", "symbols list t/NAME.so", "symbols audit t/NAME.so",
		"build -f NAME.toml", "NAME", "thin --NAME", "thin t --arch 90 --dry-run --json",
	} {
		args := strings.Fields(line)
		for i := range args {
			args[i] = strings.ReplaceAll(args[i], "NAME", odd)
		}
		result := testkit.Try(t, r.dir, nil, testkit.Cuthin(t), args...)
		shown := result.Stdout + result.Stderr
		if strings.ContainsAny(shown, "\x1b\u009b\u202e\r\x7f") || strings.Contains(shown, "\nforged") {
			t.Errorf("cuthin %s printed %q", line, shown)
		}
		if strings.HasSuffix(line, "--json") {
			var report treeReport
			r.must(json.Unmarshal([]byte(result.Stdout), &report))
			r.equal("the name in JSON", report.Failed[0].Path, "t/"+odd+".cut.so")
		}
	}
}
