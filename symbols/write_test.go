package symbols

import (
	"bytes"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cuthin/cuthin/internal/testkit"
)

func retarget(lib []byte, dll string) ([]byte, error) {
	return Retarget(bytes.NewReader(lib), int64(len(lib)), dll)
}

func succeeds(t *testing.T) func([]byte, error) []byte {
	return func(b []byte, err error) []byte {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return b
	}
}

// readobj returns what llvm-readobj says of each member, in sorted order.
func readobj(t *testing.T, dir, lib string) []string {
	text := testkit.Run(t, dir, llvm(t, "llvm-readobj"), "--sections", "--section-data", "--relocations", "--symbols", lib)
	members := strings.Split(strings.ReplaceAll(text, lib, ""), "\nFile: ")
	slices.Sort(members)
	return members
}

func TestImportLibraryEqualsLLVMs(t *testing.T) {
	t.Parallel()
	def := string(testkit.ReadFile(t, "testdata/api.def")) + "c CONSTANT\nstd@8\n@fast@8\nvector@@8\n?cpp@@YAXXZ\n_under\nx == y\n"
	for machine, flag := range map[Machine]string{X64: "i386:x86-64", ARM64: "arm64", X86: "i386"} {
		dir := t.TempDir()
		testkit.WriteFile(t, filepath.Join(dir, "api.def"), def)
		testkit.Run(t, dir, llvm(t, "llvm-dlltool"), "-m", flag, "-d", "api.def", "-l", "llvm.lib")
		table := parse(t, def)
		table.Machine = machine
		testkit.WriteFile(t, filepath.Join(dir, "ours.lib"), succeeds(t)(table.ImportLibrary()))
		equal(t, readobj(t, dir, "ours.lib"), readobj(t, dir, "llvm.lib"))
		equal(t, load(t, dir, "ours.lib"), load(t, dir, "llvm.lib"))
	}
}

// No program for these machines can be run here, so the import table is the proof.
func TestLinkersBuildTheRightImportTable(t *testing.T) {
	t.Parallel()
	for machine, target := range map[Machine]string{ARM64: "aarch64", X86: "i686"} {
		dir := t.TempDir()
		testkit.WriteFile(t, filepath.Join(dir, "dll.c"), `
			__declspec(dllexport) int plain(void) { return 1; }
			__declspec(dllexport) int __stdcall standard(int a, int b) { return a + b; }
			__declspec(dllexport) int __fastcall fast(int a) { return a; }
			__declspec(dllexport) int _value = 3;`)
		testkit.WriteFile(t, filepath.Join(dir, "exe.c"), `
			int plain(void); int __stdcall standard(int, int); int __fastcall fast(int); __declspec(dllimport) extern int _value;
			int start(void) { return plain() + standard(1, 2) + fast(3) + _value; }`)
		testkit.Run(t, dir, llvm(t, "clang"), "--target="+target+"-windows-msvc", "-w", "-c", "dll.c", "exe.c")
		testkit.Run(t, dir, llvm(t, "lld-link"), "-dll", "-noentry", "dll.o", "-out:a.dll", "-implib:lld.lib")
		dll := load(t, dir, "a.dll")
		equal(t, dll.Machine, machine)
		equal(t, differences(load(t, dir, "lld.lib"), dll), "")
		testkit.WriteFile(t, filepath.Join(dir, "ours.lib"), succeeds(t)(dll.ImportLibrary()))
		testkit.Run(t, dir, llvm(t, "lld-link"), "-entry:start", "-subsystem:console", "exe.o", "ours.lib", "-out:a.exe")
		imports := testkit.Run(t, dir, llvm(t, "llvm-readobj"), "--coff-imports", "a.exe")
		equal(t, len(dll.Exports), 4)
		for hint, e := range dll.Exports {
			if want := fmt.Sprintf("Symbol: %s (%d)\n", e.Name, hint); !strings.Contains(imports, want) {
				t.Errorf("%s: no %q in:\n%s", machine, want, imports)
			}
		}
	}
}

func TestUndecoratedStdcallAgreesEverywhere(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	testkit.WriteFile(t, filepath.Join(dir, "a.c"), "int __stdcall f(int a, int b) { return a + b; }")
	testkit.WriteFile(t, filepath.Join(dir, "a.def"), "LIBRARY a\nEXPORTS f")
	testkit.Run(t, dir, llvm(t, "clang"), "--target=i686-windows-msvc", "-c", "a.c")
	testkit.Run(t, dir, llvm(t, "lld-link"), "-dll", "-noentry", "-def:a.def", "a.o", "-implib:a.lib")
	lib := load(t, dir, "a.lib")
	equal(t, lib.Exports, []Export{{Name: "f", Kind: Code, LinkName: "f@8"}})
	equal(t, differences(load(t, dir, "a.def"), lib)+differences(lib, load(t, dir, "a.dll")), "")

	// The DLL does not record the decoration, so a .def file must.
	table := parse(t, "LIBRARY a\nEXPORTS f@8 == f")
	table.Machine = X86
	testkit.WriteFile(t, filepath.Join(dir, "ours.lib"), succeeds(t)(table.ImportLibrary()))
	equal(t, readobj(t, dir, "ours.lib"), readobj(t, dir, "a.lib"))
	equal(t, differences(lib, parse(t, succeeds(t)(load(t, dir, "a.dll").ImportLibrary()))), "!missing: f@8")
}

func TestDefOfADLL(t *testing.T) {
	equal(t, string(succeeds(t)(load(t, "testdata/api.dll").Def())), `LIBRARY api.dll
EXPORTS
    add @3
    counter @8 DATA
    nap = kernel32.Sleep @9
    renamed @10
    setup @11
    table @5 DATA
    ordinal_7 @7 NONAME
`)
	// Nobody chose these ordinals.
	equal(t, string(succeeds(t)(load(t, testkit.Path(t, "testdata/bin/sample.dll")).Def())), "LIBRARY sample.dll\nEXPORTS\n    sample_answer DATA\n    sample_report\n")
}

func TestOddNamesStayNames(t *testing.T) {
	t.Parallel()
	table := &Table{Format: Def, Library: "my lib;1.dll"}
	for _, name := range []string{"DATA", "EXPORTS", "data", "a b", "a;b", "a=b", "1st", "größe", "?f@@YAXXZ", "??$f@V<lambda_1>@@@YAXXZ"} {
		table.Exports = append(table.Exports, Export{Name: name, Kind: Code})
	}
	table.sort()
	dir := t.TempDir()
	testkit.WriteFile(t, filepath.Join(dir, "a.def"), succeeds(t)(table.Def()))
	equal(t, load(t, dir, "a.def"), table)
	testkit.Run(t, dir, llvm(t, "llvm-dlltool"), "-m", "i386:x86-64", "-d", "a.def", "-l", "llvm.lib")
	equal(t, differences(table, load(t, dir, "llvm.lib")), "")
	testkit.Run(t, dir, testkit.Tool(t, "x86_64-w64-mingw32-dlltool"), "-d", "a.def", "-l", "gnu.lib")
	equal(t, differences(table, load(t, dir, "gnu.lib")), "")

	table.Exports = []Export{{Name: "f\"\nEXPORTS g"}}
	_, err := table.Def()
	wantError(t, err, "no way to escape")
}

func TestTheMostExportsThatADLLCanHave(t *testing.T) {
	t.Parallel()
	table := &Table{Machine: X64, Library: "big.dll"}
	for i := range 65535 {
		table.Exports = append(table.Exports, Export{Name: fmt.Sprintf("f%05d", i), Kind: Code})
	}
	dir := t.TempDir()
	testkit.WriteFile(t, filepath.Join(dir, "big.lib"), succeeds(t)(table.ImportLibrary()))
	equal(t, differences(load(t, dir, "big.lib"), table), "")
	testkit.Run(t, dir, llvm(t, "lld-link"), "-machine:x64", "-entry:f65534", "-subsystem:console", "big.lib", "-out:a.exe")

	table.Exports = append(table.Exports, Export{Name: "one_more"})
	_, err := table.ImportLibrary()
	wantError(t, err, "65536 exports are more than the 65,535")
	_, err = table.Def()
	wantError(t, err, "65536 exports are more than the 65,535")
}

func TestRetargetChangesOnlyTheDLL(t *testing.T) {
	t.Parallel()
	const name = "a much longer name than before.pyd"
	for _, file := range []string{"api.lib", "api.dll.a"} {
		dir := t.TempDir()
		mixed := testkit.WriteFile(t, filepath.Join(dir, "mixed.lib"), testkit.ReadFile(t, "testdata/"+file))
		testkit.Run(t, "", llvm(t, "llvm-ar"), "qs", mixed, testkit.Path(t, "testdata/bin/shift.obj"))
		testkit.WriteFile(t, filepath.Join(dir, "new.lib"), succeeds(t)(retarget(testkit.ReadFile(t, mixed), name)))

		want := load(t, mixed)
		want.Library = name
		equal(t, load(t, dir, "new.lib"), want)
		staticSymbols := func(lib string) int {
			return strings.Count(testkit.Run(t, dir, llvm(t, "llvm-nm"), "--print-armap", lib), " in shift.obj\n")
		}
		if staticSymbols(mixed) == 0 || staticSymbols("new.lib") != staticSymbols(mixed) {
			t.Errorf("%s: the index had %d symbols of the static member, and has %d", file, staticSymbols(mixed), staticSymbols("new.lib"))
		}
	}
}

func TestWritersRefuse(t *testing.T) {
	lib := testkit.ReadFile(t, "testdata/api.lib")
	for dll, want := range map[string]string{"": "needs the name", "dir/a.dll": "without a folder", "a": "no extension"} {
		_, err := retarget(lib, dll)
		wantError(t, err, want)
	}
	_, err := retarget([]byte("!<arch>\n"), "a.dll")
	wantError(t, err, "holds no imports")
	_, err = load(t, "testdata/api.map").Def()
	wantError(t, err, "not the full name")
	_, err = load(t, "testdata/api.def").ImportLibrary()
	wantError(t, err, "needs the machine")
}
