package e2e

import (
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/cuthin/cuthin/internal/testkit"
)

func TestImportsGoToLowerLayers(t *testing.T) {
	t.Parallel()
	const module = "github.com/cuthin/cuthin"
	layers := map[string]string{module + "/e2e": "9"}
	page := string(testkit.ReadFile(t, testkit.Path(t, "docs", "architecture.md")))
	for _, row := range regexp.MustCompile("(?m)^\\| (\\d) \\| `(.*?)` \\|").FindAllStringSubmatch(page, -1) {
		layers[path.Join(module, row[2])] = row[1]
	}

	listed := testkit.Run(t, testkit.Path(t), "go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...")
	if n := strings.Count(listed, "\n"); n != len(layers) {
		t.Errorf("there are %d packages, and docs/architecture.md accounts for %d", n, len(layers))
	}
	for line := range strings.Lines(listed) {
		words := strings.Fields(line)
		if layers[words[0]] == "" {
			t.Errorf("%s has no layer in docs/architecture.md", words[0])
		}
		for _, imported := range words[1:] {
			if strings.HasPrefix(imported, module) && layers[imported] >= layers[words[0]] {
				t.Errorf("%s, in layer %s, imports %s, in layer %s", words[0], layers[words[0]], imported, layers[imported])
			}
		}
	}
}
