package e2e

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/cuthin/cuthin/internal/testkit"
)

const module = "github.com/cuthin/cuthin"

func TestImportsGoToLowerLayers(t *testing.T) {
	t.Parallel()
	layers := map[string]string{module + "/e2e": "99"}
	page := string(testkit.ReadFile(t, testkit.Path(t, "docs", "architecture.md")))
	for _, row := range regexp.MustCompile("(?m)^\\| (\\d+) \\| `(.*?)` \\|").FindAllStringSubmatch(page, -1) {
		layers[path.Join(module, row[2])] = strings.Repeat("0", 2-len(row[1])) + row[1]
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

// librarySources returns the Go files of every package but the front ends and the tests' own.
func librarySources(t *testing.T) []string {
	listed := testkit.Run(t, testkit.Path(t), "go", "list", "-f", `{{range .GoFiles}}{{$.Dir}}/{{.}}{{"\n"}}{{end}}`, "./...")
	return slices.DeleteFunc(strings.Split(strings.TrimSpace(listed), "\n"), func(file string) bool {
		return slices.Contains([]string{"cli", "targets", "testkit"}, filepath.Base(filepath.Dir(file)))
	})
}

func TestOnlyTheFrontEndsPrintOrNameFlags(t *testing.T) {
	t.Parallel()
	// Compilers, linkers and pip have these too.
	shared := []string{"--version", "--help", "--verbose", "--target", "--debug", "--generate-code", "--output-file", "--options-file", "--prefix", "--python"}
	var flags []string
	for _, c := range allCommands(t) {
		for _, f := range c.Flags {
			if !slices.Contains(shared, f.Name) {
				flags = append(flags, f.Name)
			}
		}
	}
	flagName := regexp.MustCompile(`(` + strings.Join(flags, "|") + `)([^\w=-]|$)`)
	printing := regexp.MustCompile(`^(os\.Std(out|err)|fmt\.Print\w*|log\.\w+)$`)

	positions := token.NewFileSet()
	for _, file := range librarySources(t) {
		tree, err := parser.ParseFile(positions, file, nil, 0)
		if err != nil {
			t.Fatal(err)
		}
		for node := range ast.Preorder(tree) {
			switch node := node.(type) {
			case *ast.BasicLit:
				// The options that nvprune/args.go names are those of NVIDIA's program.
				if flagName.MatchString(node.Value) && !strings.HasSuffix(file, "nvprune/args.go") {
					t.Errorf("%v names a flag: %s", positions.Position(node.Pos()), node.Value)
				}
			case *ast.SelectorExpr:
				if pkg, ok := node.X.(*ast.Ident); ok && printing.MatchString(pkg.Name+"."+node.Sel.Name) {
					t.Errorf("%v prints", positions.Position(node.Pos()))
				}
			}
		}
	}
}
