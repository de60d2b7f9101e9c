package e2e

import (
	"os"
	"slices"
	"testing"
)

func TestGeneratedFilesRebuildAsACleanBuildWould(t *testing.T) {
	t.Parallel()
	const header = "[[generate]]\ncommand = ['cp', 'data/a.txt', '${GENERATED}/value.h']\noutputs = '${GENERATED}/value.h'\n"
	p := newBuildProject(t, map[string]string{
		"cuthin.toml": "arch = 80\n" + header + `[[generate]]
command = ['sh', 'gen.sh', '${GENERATED}/count.c', '$(exit 1) ${HOME} \ *']
inputs = 'data/*.txt'
outputs = '${GENERATED}/count.c'
[[program]]
name = 'show'
sources = ['main.c', '${GENERATED}/count.c']
`,
		"gen.sh":     `printf %s "$2" > argument; echo "int count = $(ls data | wc -l);" > "$1"`,
		"data/a.txt": "#define VALUE 1\n",
		"main.c": "#include <stdio.h>\n#if __has_include(<value.h>)\n#include <value.h>\n#else\n#define VALUE 0\n#endif\n" +
			`extern int count; int main(void) { printf("%d %d", VALUE, count); }`,
	})
	shows := func(what, want string) []string {
		t.Helper()
		ran := p.build()
		p.equal(what, p.run(p.path("dist/fat/show")), want)
		return ran
	}
	p.cuthin("build", "--dry-run")
	if _, err := os.Stat(p.path("build")); err == nil {
		t.Error("a dry run wrote files")
	}
	shows("at first", "1 1")
	p.equal("the argument", p.read("argument"), `$(exit 1) ${HOME} \ *`)
	p.equal("with no change", p.build(), []string(nil))

	p.write("data/b.txt", "")
	ran := shows("with a new input", "1 2")
	p.equal("whether a source that needs neither was compiled", slices.Contains(ran, "compile main.c"), false)
	p.write("data/a.txt", "#define VALUE 2\n")
	shows("after a change to a file that only the command names", "2 2")
	p.edit("cuthin.toml", header, "")
	shows("once the header is no longer generated", "0 2")

	p.write("gen.sh", `echo "int count;" > "$1"; touch "$1.h"`)
	for range 2 {
		p.refuses("also wrote build/cuthin-generated/count.c.h", "build")
	}
	p.write("gen.sh", "true")
	p.refuses("did not write the file build/cuthin-generated/count.c", "build")
}
