package e2e

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cuthin/cuthin/internal/testkit"
	"github.com/cuthin/cuthin/symbols"
)

// runLines runs each line as a command in dir.
func runLines(t *testing.T, dir, lines string) {
	t.Helper()
	for line := range strings.Lines(strings.TrimSpace(lines)) {
		words := strings.Fields(line)
		testkit.Run(t, dir, testkit.Tool(t, words[0]), words[1:]...)
	}
}

// breaksRule audits some files of a folder together.
func breaksRule(t *testing.T, rule symbols.Rule, dir, names string) bool {
	t.Helper()
	var paths []string
	for name := range strings.FieldsSeq(names) {
		paths = append(paths, filepath.Join(dir, name))
	}
	report, err := symbols.Examine(t.Context(), paths...)
	if err != nil {
		t.Fatal(err)
	}
	return slices.ContainsFunc(report.Findings, func(f symbols.Finding) bool { return f.Rule == rule })
}

// versionedLibraries builds libraries with device code, which need the version V2 of libdep.so.
func versionedLibraries(t *testing.T) string {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"dep.c":  "int dep(void) { return 0; }",
		"v1.map": "V1 { global: dep; };",
		"v2.map": "V2 { global: dep; };",
		"use.c":  blob("code", fixtureBin(t, "scale.fatbin")) + "int dep(), puts(const char *); int use(void) { return dep() + puts(code); }",
		"load.c": "void *dlopen(const char *, int); int main(int n, char **v) { return !dlopen(v[1], 2); }",
		"old/x":  "",
	} {
		testkit.WriteFile(t, filepath.Join(dir, name), text)
	}
	runLines(t, dir, `
		gcc load.c -o load -ldl
		gcc -shared -fPIC dep.c -Wl,-soname,libdep.so,--version-script,v2.map -o libdep.so
		gcc -shared -fPIC dep.c -Wl,-soname,libdep.so,--version-script,v1.map -o old/libdep.so
		gcc -shared -fPIC use.c -L. -ldep -o sound.so
		patchelf sound.so --remove-needed libdep.so --output removed.so
		patchelf sound.so --remove-needed libc.so.6 --output nolibc.so
		patchelf removed.so --add-needed sound.so --output indirect.so`)
	return dir
}

func TestAuditJudgesVersionsAsTheLoaderDoes(t *testing.T) {
	t.Parallel()
	dir := versionedLibraries(t)
	for files, loads := range map[string]bool{
		"sound.so libdep.so":             true,
		"nolibc.so libdep.so":            true,
		"indirect.so sound.so libdep.so": true,
		"removed.so libdep.so":           false,
		"sound.so old/libdep.so":         false,
	} {
		names := strings.Fields(files)
		env := []string{"LD_LIBRARY_PATH=" + filepath.Dir(names[len(names)-1])}
		r := testkit.Try(t, dir, env, filepath.Join(dir, "load"), "./"+names[0])
		if found := breaksRule(t, symbols.VersionNeeds, dir, files); r.Code == 0 != loads || found == loads {
			t.Errorf("%s: a finding: %v; the loader: %+v", files, found, r)
		}
	}
}

func TestAuditFindsFatbinsThatStayRegistered(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	for name, text := range map[string]string{
		"start.c": "void *__cudaRegisterFatBinary(void *); int main(void) { return !__cudaRegisterFatBinary(0); }",
		"stop.c":  "void __cudaUnregisterFatBinary(void *); void stop(void) { __cudaUnregisterFatBinary(0); }",
		"rt.def":  "LIBRARY cudart64_12.dll\nEXPORTS\n__cudaRegisterFatBinary\n__cudaUnregisterFatBinary\n",
	} {
		testkit.WriteFile(t, filepath.Join(dir, name), text)
	}
	runLines(t, dir, strings.ReplaceAll(`
		gcc -c -fPIC start.c stop.c
		gcc -shared start.o -o unlinked.so
		NVCC -shared -cudart shared start.o -o shared.so
		NVCC -shared -cudart shared start.o stop.o -o both.so
		NVCC -shared -cudart shared start.o -Xlinker -z,nodelete -o nodelete.so
		NVCC -shared start.o -o static.so
		NVCC -cudart shared start.o -o program
		x86_64-w64-mingw32-dlltool -d rt.def -l rt.a
		x86_64-w64-mingw32-gcc -shared start.c rt.a -o shared.dll
		x86_64-w64-mingw32-gcc -shared start.c stop.c rt.a -o both.dll
		x86_64-w64-mingw32-gcc start.c rt.a -o program.exe`, "NVCC", cudaTool(t, "12.9", "nvcc")+" --no-device-link"))
	for _, files := range []string{"shared.so", "unlinked.so", "shared.dll", "start.o", "shared.so both.so"} {
		if !breaksRule(t, symbols.NeverUnregisters, dir, files) {
			t.Errorf("%s: no finding", files)
		}
	}
	for _, files := range []string{"both.so", "nodelete.so", "static.so", "program", "both.dll", "program.exe", "start.o stop.o"} {
		if breaksRule(t, symbols.NeverUnregisters, dir, files) {
			t.Errorf("%s: a false finding", files)
		}
	}
}
