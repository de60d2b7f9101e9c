package cli

import (
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/alecthomas/kong"
	"github.com/google/go-cmp/cmp"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/testkit"
)

var update = flag.Bool("update", false, "rewrite the generated part of docs/commands.md")

const referencePage = "../../docs/commands.md"

// commands returns the program and every command below it.
func commands() []commandHelp {
	var all []commandHelp
	var add func(commandHelp)
	add = func(c commandHelp) {
		all = append(all, c)
		for _, child := range c.Commands {
			add(child)
		}
	}
	add(describe(newParser(new(cli)).Model.Node))
	return all
}

var (
	exampleLine = regexp.MustCompile(`(?m)^(?:\t| {4}).*?\bcuthin ([^|&)>#\n]*)`)
	shellWord   = regexp.MustCompile(`(?:"[^"]*"|'[^']*'|\S)+`)
)

func TestEveryCommandHasAnExampleThatParses(t *testing.T) {
	for _, c := range commands()[1:] {
		own := 0
		for _, example := range exampleLine.FindAllStringSubmatch(c.Detail, -1) {
			args := shellWord.FindAllString(example[1], -1)
			for i, arg := range args {
				args[i] = strings.NewReplacer(`"`, "", "'", "").Replace(arg)
			}
			line, err := newParser(new(cli)).Parse(pruneArgs("cuthin", args))
			if err != nil {
				t.Errorf("%s: the example %q: %v", c.Name, example[1], err)
			} else if strings.HasPrefix(line.Selected().FullPath(), c.Name) {
				own++
			}
		}
		if own == 0 {
			t.Errorf("%s --help has no example of it", c.Name)
		}
	}
}

// sharedFlags are the sets of flags that the page lists once, for all the commands that take them.
var sharedFlags = []struct {
	title string
	flags any
}{{"Thinning flags", new(ThinFlags)}, {"Registry flags", new(RegistryFlags)}, {"Build flags", new(BuildFlags)}}

func flagsOf(set any) []valueHelp {
	return describe(kong.Must(set, kong.NoDefaultHelp()).Model.Node).Flags
}

var prose = strings.NewReplacer("|", `\|`, "<", `\<`, "*", `\*`, "__", `\_\_`).Replace

func reference() string {
	var b strings.Builder
	for _, c := range commands() {
		fmt.Fprintf(&b, "\n## %s\n\n    %s\n\n%s\n", c.Name, c.Usage, prose(c.Help))
		if c.Detail != "" {
			b.WriteString("\n")
		}
		for line := range strings.Lines(strings.ReplaceAll(c.Detail, "\t", "    ")) {
			if line = strings.TrimSuffix(line, "\n"); !strings.HasPrefix(line, "    ") {
				line = prose(line)
			}
			b.WriteString(line + "\n")
		}
		own, links := splitShared(append(c.Arguments, c.Flags...))
		writeValues(&b, own)
		if len(links) > 0 {
			fmt.Fprintf(&b, "\nIt also takes the %s.\n", strings.Join(links, " and the "))
		}
	}
	for _, set := range sharedFlags {
		fmt.Fprintf(&b, "\n## %s\n", set.title)
		writeValues(&b, flagsOf(set.flags))
	}
	return b.String()
}

// splitShared takes each whole shared set out of a command's values, and returns a link to it.
func splitShared(values []valueHelp) (own []valueHelp, links []string) {
	for _, set := range sharedFlags {
		shared := flagsOf(set.flags)
		rest := slices.DeleteFunc(slices.Clone(values), func(v valueHelp) bool { return slices.Contains(shared, v) })
		if len(rest) == len(values)-len(shared) {
			values = rest
			name := strings.ToLower(set.title)
			links = append(links, fmt.Sprintf("[%s](#%s)", name, strings.ReplaceAll(name, " ", "-")))
		}
	}
	return values, links
}

func writeValues(b *strings.Builder, values []valueHelp) {
	if len(values) > 0 {
		b.WriteString("\n| Argument or flag | Meaning |\n|---|---|\n")
	}
	for _, v := range values {
		name := strings.TrimPrefix(strings.TrimSpace(v.Short+", "+v.Name+" "+v.Value), ", ")
		fmt.Fprintf(b, "| `%s` | %s |\n", strings.ReplaceAll(name, "|", `\|`), prose(v.Help))
	}
}

func TestCommandReference(t *testing.T) {
	const mark = "go test ./internal/cli -run TestCommandReference -update -->\n"
	written, generated, ok := strings.Cut(string(testkit.ReadFile(t, referencePage)), mark)
	if !ok {
		t.Fatalf("%s has lost the comment that starts its generated part", referencePage)
	}
	if *update {
		testkit.WriteFile(t, referencePage, written+mark+reference())
	} else if diff := cmp.Diff(generated, reference()); diff != "" {
		t.Errorf("%s is out of date; run go test ./internal/cli -run TestCommandReference -update (-page +program):\n%s", referencePage, diff)
	}
}

func TestReferenceSpellsArchitecturesTruly(t *testing.T) {
	rows := regexp.MustCompile("(?m)^\\| `([^`]+)` \\| `([^`]+)` \\| .+ \\|$").FindAllStringSubmatch(string(testkit.ReadFile(t, referencePage)), -1)
	if len(rows) == 0 {
		t.Fatal("the table of architecture lists is gone")
	}
	for _, row := range rows {
		if list, err := (fatbin.Parser{}).Parse(row[1]); err != nil || list.String() != row[2] {
			t.Errorf("%s is understood as %v, %v; the page says %s", row[1], list, err, row[2])
		}
	}
}

func TestReferenceNamesTheVariables(t *testing.T) {
	page, seen := string(testkit.ReadFile(t, referencePage)), 0
	read := regexp.MustCompile(`os\.(?:Getenv|LookupEnv)\("(\w+)"\)`)
	err := filepath.WalkDir("../..", func(path string, d fs.DirEntry, err error) error {
		if err == nil && d.IsDir() && (d.Name() == "testkit" || d.Name() == "magefiles" || path != "../.." && d.Name()[0] == '.') {
			return fs.SkipDir
		}
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		source, err := os.ReadFile(path)
		for _, m := range read.FindAllSubmatch(source, -1) {
			if seen++; !strings.Contains(page, "`"+string(m[1])+"`") {
				t.Errorf("%s reads %s, which %s does not mention", path, m[1], referencePage)
			}
		}
		return err
	})
	if err != nil || seen == 0 {
		t.Fatalf("found %d variables: %v", seen, err)
	}
}
