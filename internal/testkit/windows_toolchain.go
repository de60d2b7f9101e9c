package testkit

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// WindowsCUDA returns the root of NVIDIA's toolkit for Windows, from its wheels.
func WindowsCUDA(t testing.TB) string {
	t.Helper()
	return cached(t, "corpus", "corpus", "windows-tools", "nvidia", "cu13")
}

// DOSPath returns the name under which a program in wine finds a file.
func DOSPath(path string) string { return "Z:" + strings.ReplaceAll(path, "/", `\`) }

// The stand-ins run the clang and the LLD that are inside Zig's program for Windows.
var forwarders = map[string]string{
	"cl.exe": "zig clang --driver-mode=cl --target=x86_64-pc-windows-msvc -fms-compatibility-version=19.40 " +
		"-U__clang__ -w -Xclang -fuse-line-directives " +
		"-Xclang -fkeep-persistent-storage-variables", // nothing refers to the variable that registers the kernels
	"lld-link.exe": "zig lld-link",
}

// NativeToolsPrompt returns the variables that Visual Studio's prompt of that name would set, for [Wine.Env].
// They lead to stand-ins for cl.exe and for its headers and libraries, made from testdata/windows/stand-ins.
func NativeToolsPrompt(t testing.TB) []string {
	t.Helper()
	zig := cached(t, "corpus", "corpus", "windows-tools", "ziglang")
	mingw := Tool(t, "x86_64-w64-mingw32-gcc")
	sources := Path(t, "testdata", "windows", "stand-ins")
	vc := filepath.Join(t.TempDir(), "Visual Studio", "VC")
	bin := filepath.Join(vc, "Tools", "bin")
	include := filepath.Join(vc, "Tools", "include")
	lib := filepath.Join(vc, "Tools", "lib")

	// nvcc knows MSVC by this file. It fails, so that a build that runs it is noticed.
	WriteFile(t, filepath.Join(vc, "Auxiliary", "Build", "vcvarsall.bat"), "exit 1\r\n")

	must(t, os.MkdirAll(bin, 0o777))
	for name, command := range forwarders {
		Run(t, bin, mingw, fmt.Sprintf("-DCOMMAND=%q", command), filepath.Join(sources, "forward.c"), "-o", name)
	}

	WriteFile(t, filepath.Join(include, "headers.h"), ReadFile(t, filepath.Join(sources, "headers.h")))
	for name := range strings.FieldsSeq(`assert.h cmath corecrt.h crtdefs.h cstdarg cstdlib cstring ctype.h
		limits.h math.h new stddef.h stdio.h stdlib.h string.h time.h utility`) {
		WriteFile(t, filepath.Join(include, name), "#include <headers.h>\n")
	}

	for _, name := range []string{"libcpmt", "oldnames"} {
		WriteFile(t, filepath.Join(lib, name+".lib"), "!<arch>\n")
	}
	for _, name := range []string{"advapi32", "kernel32", "ntdll", "shell32", "ucrt", "uuid"} {
		found := strings.TrimSpace(Run(t, lib, mingw, "-print-file-name=lib"+name+".a"))
		must(t, os.Symlink(found, filepath.Join(lib, name+".lib")))
	}
	lld := Tool(t, "lld-link-19", "lld-link")
	Run(t, lib, lld, "/lib", "/MACHINE:X64", "/DEF:"+filepath.Join(sources, "math.def"), "/OUT:math.lib")
	Run(t, lib, Tool(t, "clang-19", "clang"), "--target=x86_64-pc-windows-msvc", "-c", filepath.Join(sources, "runtime.c"))
	for _, name := range []string{"libcmt", "msvcrt"} {
		Run(t, lib, lld, "/lib", "/OUT:"+name+".lib", "runtime.o")
	}
	return []string{"WINEPATH=" + DOSPath(bin) + ";" + DOSPath(zig), "INCLUDE=" + DOSPath(include), "LIB=" + DOSPath(lib)}
}
