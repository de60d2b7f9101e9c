package symbols

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/cuthin/cuthin/internal/testkit"
)

// differences returns a line for each, with a "!" before those that break programs.
func differences(a, b *Table) string {
	var lines []string
	for _, d := range Diff(a, b) {
		lines = append(lines, map[bool]string{true: "!"}[d.Breaks]+d.String())
	}
	return strings.Join(lines, "\n")
}

func TestDiffOfWindowsFiles(t *testing.T) {
	def := string(testkit.ReadFile(t, "testdata/api.def"))
	edited := func(old, new string) *Table { return parse(t, strings.Replace(def, old, new, 1)) }
	dll, lib, gnu := load(t, "testdata/api.dll"), load(t, "testdata/api.lib"), load(t, "testdata/api.dll.a")
	linked := func(machine Machine, names ...string) *Table {
		table := &Table{Format: PE, Machine: machine, Library: "x.dll"}
		for i, name := range names {
			table.Exports = append(table.Exports, Export{Name: name, Kind: Data, Ordinal: uint16(i + 1)})
		}
		return table
	}
	for _, c := range []struct {
		name string
		a, b *Table
		want string
	}{
		{"def and DLL", parse(t, def), dll, ""},
		{"DLL and def", dll, parse(t, def), ""},
		{"def and lib", parse(t, def), lib, ""},
		{"lib and def", lib, parse(t, def), ""},
		{"both forms", lib, gnu, ""},
		{"a private export", lib, dll, "extra: setup"},
		{"missing", edited("add @3", "add @3\nsub"), dll, "!missing: sub"},
		{"promised second", dll, edited("add @3", "add @3\nsub"), "!extra: sub"},
		{"extra", edited("add @3", ""), dll, "extra: add"},
		{"ordinal", edited("@3", "@4"), dll, "!ordinal: add: 4 against 3"},
		{"nameless ordinal", edited("@7", "@6"), dll, "!missing: secret\nextra: #7"},
		{"ordinal of another", edited("add @3\n", "other @3 NONAME\n"), dll, "!missing: other\nextra: add"},
		{"ordinal in a lib", lib, edited("@7", "@6"), "!ordinal: secret: 7 against 6"},
		{"ordinal let go", parse(t, def), edited("@3", ""), "!ordinal: add: 3 against none"},
		{"name let go", parse(t, def), edited("@3", "@3 NONAME"), "!ordinal: add: a name against NONAME"},
		{"kind", edited("counter DATA", "counter"), dll, "!kind: counter: code against data"},
		{"kind without a name", edited("NONAME", "NONAME DATA"), dll, "!kind: secret: data against code"},
		{"library", edited("api.dll", "other"), dll, "!library: other.dll against api.dll"},
		{"library in capitals", edited("api.dll", "API.DLL"), dll, ""},
		{"alias lost", edited("add @3", "add @3\nplus == add"), parse(t, def), "!missing: plus"},
		{"machine", linked(X64, "a"), linked(ARM64, "a"), "!machine: x64 against arm64"},
		{"renumbered by the linker", linked(X64, "b"), linked(X64, "a", "b"), "ordinal: b: 1 against 2\nextra: a"},
		{"vftable", parse(t, "EXPORTS ??_7a@@6B@"), linked(X64, "??_7a@@6B@"), ""},
		{"stdcall by ordinal", parse(t, "EXPORTS _f@8 @1 NONAME DATA"), linked(X86, "f"), ""},
	} {
		t.Run(c.name, func(t *testing.T) { equal(t, differences(c.a, c.b), c.want) })
	}
}

const versionedSource = `
namespace api { int inner() { return 1; } struct S {}; S operator/(S, S) { return {}; } }
int scale(int, float) { return 2; }
int scale(int) { return 3; }
extern "C" {
int add() { return 4; }
int counter = 5, count_hidden = 6;
__thread int table;
int internal() { return 7; }
#ifdef OLD
int old_add() { return 0; }
__asm__(".symver old_add, add@API_0");
#endif
}`

// Whatever the linker makes of a script must show no difference from that script.
func TestDiffOfVersionScriptsAndLibraries(t *testing.T) {
	t.Parallel()
	dir, cxx := t.TempDir(), testkit.Tool(t, "g++")
	testkit.WriteFile(t, filepath.Join(dir, "a.cpp"), versionedSource)
	testkit.Run(t, dir, cxx, "-fPIC", "-c", "a.cpp")
	testkit.Run(t, dir, cxx, "-fPIC", "-c", "-DOLD", "a.cpp", "-o", "old.o")
	link := func(script string, args ...string) *Table {
		testkit.WriteFile(t, filepath.Join(dir, "a.map"), script)
		testkit.Run(t, dir, testkit.Tool(t, "ld"), append(args, "-shared", "--version-script=a.map", "-o", "a.so")...)
		library := load(t, dir, "a.so")
		if got := differences(parse(t, script), library) + differences(library, parse(t, script)); got != "" {
			t.Errorf("%s\n%s", script, got)
		}
		return library
	}
	script := string(testkit.ReadFile(t, "testdata/api.map"))
	full := link(script, "a.o", "-soname=liba.so.1")
	equal(t, full, &Table{Format: ELF, Machine: full.Machine, Library: "liba.so.1", Exports: []Export{
		{Name: "_Z5scaleif", Kind: Code, Version: "API_1"},
		{Name: "_ZN3api5innerEv", Kind: Code, Version: "API_1"},
		{Name: "_ZN3apidvENS_1SES0_", Kind: Code, Version: "API_1"},
		{Name: "add", Kind: Code, Version: "API_1"},
		{Name: "count_hidden", Kind: Data, Version: "API_1"},
		{Name: "counter", Kind: Data, Version: "API_1"},
		{Name: "table", Kind: Data, Version: "API_2"},
	}})
	link("{ global: count*; local: count_hidden; *; };", "a.o")
	link("{ global: *; local: _Z*; };", "a.o")
	link("V1 { global: add; };", "a.o")
	link("V1 { c*; }; V2 { count*; }; V3 { counter; };", "a.o")
	link("API_0 { add; }; API_1 { local: old_add; };", "a.o")
	plain, v0, v1 := link("{ global: add; local: *; };", "a.o"), link("API_0 { global: add; local: *; };", "a.o"), link("API_1 { global: add; local: *; };", "a.o")
	both := link("API_1 { global: add; local: *; }; API_0 { add; };", "old.o")

	edited := func(old, new string) *Table { return parse(t, strings.Replace(script, old, new, 1)) }
	for _, c := range []struct {
		name string
		a, b *Table
		want string
	}{
		{"name not there", edited("add;", "add; sub;"), full, "!missing: sub@@API_1"},
		{"pattern matches nothing", edited("add;", "add; sub*;"), full, "!missing: sub*@@API_1"},
		{"leak", edited("add;", ""), full, "extra: add@@API_1"},
		{"wrong version", edited("API_2", "API_3"), full, "!version: table: @@API_3 against @@API_2"},
		{"script and itself", parse(t, script), parse(t, script), ""},
		{"script widened", parse(t, script), edited("add;", "a*;"), "extra: a*@@API_1"},
		{"script narrowed", parse(t, script), edited("count*", "counter"), "!missing: count*@@API_1"},
		{"versions added", plain, v1, "version: add: none against @@API_1"},
		{"versions dropped", v1, plain, "!version: add: @@API_1 against none"},
		{"old version dropped", v0, v1, "!version: add: @@API_0 against @@API_1"},
		{"old version kept", v0, both, "extra: add@@API_1"},
		{"soname", full, link(script, "a.o", "-soname=liba.so.2"), "!library: liba.so.1 against liba.so.2"},
		{"def and ELF", parse(t, "LIBRARY a\nEXPORTS add DATA"), v1, "!kind: add: data against code"},
	} {
		t.Run(c.name, func(t *testing.T) { equal(t, differences(c.a, c.b), c.want) })
	}
}
