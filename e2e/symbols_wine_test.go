package e2e

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cuthin/cuthin/internal/testkit"
)

// A symbolsDir is a scratch folder in which commands run.
type symbolsDir struct {
	*testing.T
	dir string
}

// newSymbolsDir copies files of the repository into a new folder.
func newSymbolsDir(t *testing.T, files ...string) symbolsDir {
	d := symbolsDir{t, t.TempDir()}
	for _, file := range files {
		testkit.WriteFile(t, d.path(filepath.Base(file)), testkit.ReadFile(t, testkit.Path(t, file)))
	}
	return d
}

func (d symbolsDir) path(name string) string { return filepath.Join(d.dir, name) }
func (d symbolsDir) write(name, text string) { testkit.WriteFile(d, d.path(name), text) }

// run runs a command line whose words have no spaces. LLVM's tools may be numbered.
func (d symbolsDir) run(line string, more ...string) string {
	d.Helper()
	words := append(strings.Fields(line), more...)
	if words[0] == "cuthin" {
		return testkit.Run(d, d.dir, testkit.Cuthin(d), words[1:]...)
	}
	return testkit.Run(d, d.dir, testkit.Tool(d, words[0]+"-19", words[0]), words[1:]...)
}

// symbolsCaller needs no C library, so that both linkers can link it. It prints
// the DLL's report of its device code, and exits with the DLL's variable.
const symbolsCaller = `
__declspec(dllimport) void *GetStdHandle(int);
__declspec(dllimport) int WriteFile(void *, const char *, unsigned, unsigned *, void *);
__declspec(dllimport) void ExitProcess(int);
__declspec(dllimport) extern int sample_answer;
int sample_report(char *); // not dllimport: this goes through the import library's thunk
static char text[4096];
void start(void) {
  unsigned n = 0;
  if (sample_report(text) != 2) ExitProcess(1);
  for (volatile char *c = text; *c; c++) n++;
  WriteFile(GetStdHandle(-11), text, n, &n, 0);
  ExitProcess(sample_answer);
}`

// linkBoth links a program with lld-link and with mingw, and returns the two programs' names.
func (d symbolsDir) linkBoth(source, folder, lib string) []string {
	d.Helper()
	d.write("kernel32.def", "LIBRARY kernel32.dll\nEXPORTS\nGetStdHandle\nWriteFile\nExitProcess\n")
	d.write("main.c", source)
	lld, mingw := filepath.Join(folder, "lld.exe"), filepath.Join(folder, "mingw.exe")
	d.run("cuthin symbols implib kernel32.def -o kernel32.lib")
	d.run("clang --target=x86_64-windows-msvc -c main.c -o main.obj")
	d.run("lld-link -entry:start -subsystem:console main.obj kernel32.lib", lib, "-out:"+lld)
	d.run("x86_64-w64-mingw32-gcc -nostdlib -e start main.c kernel32.lib", lib, "-o", mingw)
	return []string{lld, mingw}
}

// callsThinned checks that programs linked against lib find, in the DLL beside it, sm_80's code only.
func (d symbolsDir) callsThinned(wine *testkit.Wine, lib string) {
	d.Helper()
	for _, exe := range d.linkBoth(symbolsCaller, filepath.Dir(lib), lib) {
		r := wine.Try(d, d.dir, exe)
		lines := strings.Split(strings.TrimSpace(r.Stdout), "\n")
		if r.Code != 42 || len(lines) != 2 || !strings.HasPrefix(lines[0], "0 2 80 ") || !strings.HasPrefix(lines[1], "1 2 80 ") {
			d.Errorf("%s against %s: %+v", exe, lib, r)
		}
	}
}

func TestSymbolsImportLibrariesUnderWine(t *testing.T) {
	t.Parallel()
	wine := testkit.StartWine(t)
	for _, c := range []struct {
		name, dll string
		commands  []string
	}{
		{"from the DLL", "sample.dll", []string{"cuthin symbols implib out/sample.dll -o out/x.lib"}},
		{"from a def file", "sample.dll", []string{"cuthin symbols def sample.dll -o x.def", "cuthin symbols implib x.def -o out/x.lib"}},
		{"placed by thin", "sample.dll", []string{"cuthin thin sample.dll --implib sample.lib --arch sm_80 -o out/sample.dll", "mv out/sample.lib out/x.lib"}},
		{"retargeted by thin", "x.dll", []string{"cuthin thin sample.dll --implib sample.lib --arch sm_80 -o out/x.dll"}},
		// GNU ld mislinks other tools' import libraries for such a name.
		{"retargeted", "a.long.name.node", []string{"cuthin symbols implib sample.lib --dll a.long.name.node -o out/x.lib"}},
		{"retargeted in GNU's form", "a.long.name.node", []string{
			"cuthin symbols def sample.dll -o x.def", "x86_64-w64-mingw32-dlltool -d x.def -l gnu.a",
			"cuthin symbols implib gnu.a --dll a.long.name.node -o out/x.lib",
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			d := newSymbolsDir(t, "testdata/bin/sample.dll", "testdata/bin/sample.lib")
			d.run("cuthin thin sample.dll --arch sm_80 -o out/" + c.dll)
			for _, line := range c.commands {
				d.run(line)
			}
			d.callsThinned(wine, "out/x.lib")
		})
	}
	t.Run("by ordinal and forwarded", func(t *testing.T) {
		d := newSymbolsDir(t, "symbols/testdata/api.dll")
		d.run("cuthin symbols implib api.dll -o api.lib")
		for _, exe := range d.linkBoth(`
			void ExitProcess(int), nap(int); int ordinal_7(void), renamed(void); __declspec(dllimport) extern const int table[];
			void start(void) { nap(0); ExitProcess(ordinal_7() * 10 + renamed() + table[1]); }`, ".", "api.lib") {
			if r := wine.Try(t, d.dir, exe); r.Code != 82 {
				t.Errorf("%s: %+v", exe, r)
			}
		}
	})
}

func TestSymbolsWindowsBuildWritesTheSameBytes(t *testing.T) {
	t.Parallel()
	wine := testkit.StartWine(t)
	d := newSymbolsDir(t, "testdata/bin/sample.dll", "testdata/bin/sample.lib", "testdata/bin/libsample.so")
	env := []string{"GOOS=windows", "GOARCH=amd64", "CGO_ENABLED=0"}
	if r := testkit.Try(t, testkit.Path(t), env, "go", "build", "-race=false", "-ldflags=-s", "-o", d.path("cuthin.exe"), "."); r.Code != 0 {
		t.Fatal(r.Stderr)
	}
	for _, c := range []struct{ line, output string }{
		{"thin sample.dll --arch sm_80", "thin.dll"},
		{"thin libsample.so --arch sm_86", "thin.so"},
		{"symbols implib sample.dll", "new.lib"},
		{"symbols implib sample.lib --dll größe.dll", "größe.lib"},
		{"symbols def sample.dll", "new.def"},
	} {
		d.run("cuthin "+c.line, "-o", "linux/"+c.output)
		d.write("windows/"+c.output, "to be replaced")
		wine.Run(t, d.dir, "cuthin.exe", append(strings.Fields(c.line), "-o", `windows\`+c.output)...)
		if !bytes.Equal(testkit.ReadFile(t, d.path("linux/"+c.output)), testkit.ReadFile(t, d.path("windows/"+c.output))) {
			t.Errorf("cuthin %s writes other bytes on Windows", c.line)
		}
	}
	if left, err := os.ReadDir(d.path("windows")); err != nil || len(left) != 5 {
		t.Errorf("the output folder holds %v, %v", left, err)
	}
	fat, thin := testkit.ReadFile(t, d.path("sample.dll")), testkit.ReadFile(t, d.path("linux/thin.dll"))
	if len(thin) >= len(fat) {
		t.Errorf("thinning took %d bytes to %d", len(fat), len(thin))
	}
	wine.Run(t, d.dir, "cuthin.exe", "thin", "sample.dll", "--arch", "sm_80", "--in-place")
	if !bytes.Equal(testkit.ReadFile(t, d.path("sample.dll")), thin) {
		t.Error("--in-place writes other bytes on Windows")
	}
}
