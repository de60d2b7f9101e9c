package testkit

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// install makes PATH a folder of programs that each print a text.
func install(t *testing.T, programs map[string]string) string {
	dir := t.TempDir()
	for name, text := range programs {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\necho '"+text+"'\n"), 0o755))
	}
	t.Setenv("PATH", dir)
	return dir
}

func TestAToolMustBeNewEnoughAndOfTheRightMaker(t *testing.T) {
	const gnu = "\nCopyright (C) 2022 Free Software Foundation, Inc."
	for _, c := range []struct{ name, says, want string }{
		{"clang", "Debian clang version 14.0.6", "is version 14.0.6, and the tests need 19"},
		{"clang-19", "Debian clang version 19.1.7 (3~deb12u1)", ""},
		{"llvm-nm", "llvm-nm, compatible with GNU nm\nLLVM version 21.1.0", ""},
		{"nm", "BusyBox v1.36.1", `does not say "GNU"`},
		{"gcc", "Apple clang version 17.0.0", `does not say "Free Software Foundation"`},
		{"x86_64-w64-mingw32-gcc", "x86_64-w64-mingw32-gcc (GCC) 12-win32" + gnu, ""},
		{"aarch64-linux-gnu-gcc", "aarch64-linux-gnu-gcc (Debian 8.3.0-2) 8.3.0" + gnu, "is version 8.3.0"},
		{"tar", "bsdtar 3.6.2", `does not say "GNU tar"`},
		{"cmake", "cmake version 3.9.6", "is version 3.9.6"},
		{"unzip", "", ""},
	} {
		install(t, map[string]string{c.name: c.says})
		path, lack := find(c.name)
		if (path != "") != (c.want == "") || !strings.Contains(lack, c.want) {
			t.Errorf("%s that says %q: found %q, lacking %q; want %q", c.name, c.says, path, lack, c.want)
		}
	}
}

func TestAnOldToolGivesWayToTheNextName(t *testing.T) {
	dir := install(t, map[string]string{"ld.lld": "Debian LLD 14.0.6", "ld.lld-19": "Debian LLD 19.1.7"})
	if got := Tool(t, "ld.lld", "ld.lld-19"); got != filepath.Join(dir, "ld.lld-19") {
		t.Errorf("found %s", got)
	}
}

func TestDlltoolIsAsOldAsItsLLVM(t *testing.T) {
	dir := install(t, map[string]string{"llvm-ar": "Debian LLVM version 14.0.6"})
	must(t, os.Symlink("llvm-ar", filepath.Join(dir, "llvm-dlltool")))
	if path, lack := find("llvm-dlltool-19", "llvm-dlltool"); path != "" || !strings.Contains(lack, "14.0.6") {
		t.Errorf("found %q, lacking %q", path, lack)
	}
}
