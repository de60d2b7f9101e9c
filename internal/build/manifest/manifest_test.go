package manifest

import (
	"encoding/binary"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/cuthin/cuthin/internal/build/opencl"
	"github.com/cuthin/cuthin/internal/testkit"
	"github.com/cuthin/cuthin/link"
)

// loadText reads a manifest from a folder whose name would be a pattern.
func loadText(t *testing.T, text, target string) (*Manifest, error) {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "my [kernels] é")
	for _, file := range []string{"src/b.cu", "src/deep/a.cu", "src/old/c.cu", "src/.#b.cu", "src/host.cpp", "src/b.h", "src/blur.cl", "hopper/gemm.cu", "lib/libx.a", "[1].cu", "build/note.cu"} {
		testkit.WriteFile(t, filepath.Join(dir, file), "")
	}
	testkit.WriteFile(t, filepath.Join(dir, FileName), text)
	return Load(dir, target)
}

func TestFrozenManifest(t *testing.T) {
	text := string(testkit.ReadFile(t, "testdata/frozen.toml"))
	utf16LE, _ := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune("\ufeff"+text)))
	for form, text := range map[string]string{
		"as it is": text, "BOM and CRLF": "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"), "UTF-16": string(utf16LE),
		"CR": strings.ReplaceAll(text, "\n", "\r"), "a bare standard": strings.Replace(text, "c++20", "20", 1),
		"backslashes": strings.Replace(text, `"src/**/*.cu"`, `'.\src\**\*.cu'`, 1),
	} {
		for target, lib := range map[string]string{"linux": "m", "windows": "user32"} {
			got, err := loadText(t, text, target)
			if err != nil {
				t.Fatalf("%s: %v", form, err)
			}
			want := &Manifest{
				Arch: []string{"sm_75", "8.0", "86", "9.0+PTX"}, CUDA: "12.9", HostCompiler: "g++-12", Linker: "lld",
				Launcher: []string{filepath.Join(got.Dir, "tools/wrap"), "--quiet"}, BuildDir: "tmp", DistDir: "out",
				KeepPTX: true, Precompile: true, Deep: true, Compress: "zstd", MaxSize: "100MB",
				Libraries: []Library{{Library: link.Library{
					Name: "blur", Sources: []string{"src/b.cu", "src/deep/a.cu", "src/host.cpp"}, Objects: []string{"lib/libx.a"},
					Exports: []string{"blur_*"}, IncludeDirs: []string{"src"}, Defines: []string{"A=1"}, Std: "c++20",
					Libs: []string{"cublas", lib}, LibDirs: []string{"lib"}, NvccFlags: []string{"--use_fast_math"}, CXXFlags: []string{"-Wall"},
					CFlags: []string{"-Wextra"}, DeviceLinkFlags: []string{"-Xnvlink", "-v"}, LinkFlags: []string{"-s"},
					SharedCudart: true, LTO: true, Soname: "libblur.so.1", RPath: []string{"$ORIGIN"}, AllowUndefined: true, StaticCRT: true,
				}}},
				OpenCL: []opencl.Program{{
					Name: "blur", Sources: []string{"src/blur.cl"}, Includes: []string{"src"}, Defines: []string{"B=2"}, Flags: []string{"-cl-mad-enable"}, Format: opencl.PTX,
				}},
			}
			if diff := cmp.Diff(want, got, cmpopts.IgnoreUnexported(Manifest{}, Library{}), cmpopts.IgnoreFields(Manifest{}, "Path", "Dir")); diff != "" {
				t.Errorf("%s, for %s (-want +got):\n%s", form, target, diff)
			}
		}
	}
}

const minimal = "[[library]]\nname = 'a'\nsources = 'src/b.cu'\nexports = '*'\n"

const group = "[[library.group]]\nsources = 'src/host.cpp'\n"

func TestShortForms(t *testing.T) {
	for written, want := range map[string]string{`"sm_80, sm_90"`: "sm_80, sm_90", "86": "86", "8.6": "8.6", "[10.0, 12.1, 8]": "10.0|12.1|8"} {
		if m, err := loadText(t, "arch = "+written+"\n"+minimal, "linux"); err != nil || strings.Join(m.Arch, "|") != want {
			t.Errorf("arch = %s: %+v, %v", written, m, err)
		}
	}
	m, err := loadText(t, "cuda = 13.0\nmax_size = 4096\n"+strings.Replace(minimal, "'src/b.cu'", "['[1].cu', '**/*.cu']", 1)+"std = 17\nc_flags = ' -g  -O1'", "linux")
	if err != nil {
		t.Fatal(err)
	}
	l := m.Libraries[0]
	got := []string{m.CUDA, m.MaxSize, l.Std, strings.Join(l.CFlags, "|"), strings.Join(l.Sources, "|")}
	if diff := cmp.Diff([]string{"13.0", "4096", "c++17", "-g|-O1", "[1].cu|hopper/gemm.cu|src/b.cu|src/deep/a.cu|src/old/c.cu"}, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestMistakesShowTheirLine(t *testing.T) {
	for _, c := range []struct{ text, want, line string }{
		{minimal + "colour = 1", `:5: unknown key "colour"; the keys here are `, "5 | colour = 1"},
		{minimal + "colour = 1", ", include_dirs, ", "5 | colour = 1"},
		{minimal + "include-dir = 'src'", `write "include_dirs"`, "5 | include-dir = 'src'"},
		{minimal + "arch = 80", "move it to the top of the file", "5 | arch = 80"},
		{"cudart = 'static'\n" + minimal, "move it under a [[library]] line", "1 | cudart = 'static'"},
		{minimal + "[library.windows]\nsoname = 'a'", `unknown key "soname"; the keys here are c_flags`, "6 | soname = 'a'"},
		{minimal + "[[libraries]]\nname = 'b'", `unknown key "libraries"`, "5 | [[libraries]]"},
		{"[library]" + minimal[11:], "write [[library]], with two brackets", "1 | [library]"},
		{minimal + minimal, "two [[library]] tables are named a", "6 | name = 'a'"},
		{minimal + "cudart = 'dynamic'", `cudart cannot be "dynamic"; choose "static" or "shared"`, "5 | cudart = 'dynamic'"},
		{minimal + "lto = 'yes'", "true or false", "5 | lto = 'yes'"},
		{minimal + "soname = 1", "one string", "5 | soname = 1"},
		{minimal + "defines = [1]", "defines takes a list of strings", "5 | defines = [1]"},
		{minimal + "defines = 'A B'", "not NAME or NAME=VALUE", "5 | defines = 'A B'"},
		{minimal + `c_flags = '-DA="b c"'`, "write a list", `5 | c_flags = '-DA="b c"'`},
		{minimal + "objects = 'lib/*.o'", `no file matches "lib/*.o"`, "5 | objects = 'lib/*.o'"},
		{minimal + "objects = 'lib/[a'", "syntax error in pattern", "5 | objects = 'lib/[a'"},
		{minimal + "[library.linux]\ninclude_dirs = 'inc'", "there is no folder inc", "6 | include_dirs = 'inc'"},
		{minimal + "libs = '-Llib'", "not a library's bare name", "5 | libs = '-Llib'"},
		{minimal + "nvcc_flags = '-ptx'", "something other than the object", "5 | nvcc_flags = '-ptx'"},
		{minimal + "nvcc_flags = ['-O2 -rdc=false']", "set rdc = true or false", "5 | nvcc_flags = ['-O2 -rdc=false']"},
		{minimal + "rdc = 'off'", "true or false", "5 | rdc = 'off'"},
		{minimal + "rdc = false\nlto = true", "remove one of the two", "6 | lto = true"},
		{minimal + "std\u00a0= 17", "replace the no-break space", "5 | std\u00a0= 17"},
		{minimal + "std =\u00a017", "U+00A0", "5 | std =\u00a017"},
		{minimal + "lib_dirs = '${CUTHIN_UNSET}/lib'", "the variable CUTHIN_UNSET is not set", "5 | lib_dirs = '${CUTHIN_UNSET}/lib'"},
		{minimal + "lib_dirs = '$HOME/lib'", "write a variable as ${HOME}", "5 | lib_dirs = '$HOME/lib'"},
		{minimal + "[library.group]", "write [[library.group]], with two brackets", "5 | [library.group]"},
		{minimal + "[[library.group]]\narch = 90", "the group has no files", "5 | [[library.group]]"},
		{minimal + group + "libs = 'm'", "move it above the [[library.group]] line", "7 | libs = 'm'"},
		{minimal + "[[group]]\nsources = 'a.cu'", "write [[library.group]]", "5 | [[group]]"},
		{minimal + group + "arch = '80a'", "there is no sm_80a", "7 | arch = '80a'"},
		{minimal + group + "language = 'hip'", `language: "hip" is not`, "7 | language = 'hip'"},
		{minimal + group + group, "src/host.cpp is in two groups", "8 | sources = 'src/host.cpp'"},
		{minimal + "nvcc_flags = '-O2 -gencode=x'", "put the architectures in arch", "5 | nvcc_flags = '-O2 -gencode=x'"},
		{minimal + `rpath = "C:\libs"`, "forward slashes", `5 | rpath = "C:\libs"`},
		{minimal + "rpath = ''", "not a folder to search", "5 | rpath = ''"},
		{minimal + "rpath = '@loader_path'", `such as "$ORIGIN/../lib"`, "5 | rpath = '@loader_path'"},
		{minimal + "std = “c++17”", "straight quotes", "5 | std = “c++17”"},
		{minimal + "# caf\xe9", "not UTF-8", "5 | # caf?"},
		{minimal + "name = 'b'", "already defined", "5 | name = 'b'"},
		{strings.Replace(minimal, "b.cu", "b*", 1), `"src/blur.cl" is not a .cu`, "3 | sources = 'src/b*'"},
		{strings.Replace(minimal, "'a'", "'../a'", 1), "cannot be part of a file's name", "2 | name = '../a'"},
		{strings.Replace(minimal, "exports = '*'", "", 1), `set exports, as in ["a_*"]`, "1 | [[library]]"},
		{"arch = []\n" + minimal, "arch is empty", "1 | arch = []"},
		{"cuda = '../12'\n" + minimal, "not a CUDA release", "1 | cuda = '../12'"},
		{"[[opencl]]\nname = 'a'", "needs a name and sources", "1 | [[opencl]]"},
		{"", "there is nothing to build", ""},
	} {
		_, err := loadText(t, strings.ReplaceAll(c.text, "\n", "\r\n"), "linux")
		if err == nil || !strings.Contains(err.Error(), c.want) || !strings.HasSuffix(err.Error(), c.line) {
			t.Errorf("%s\ngot %v\nwant %q at %q", c.text, err, c.want, c.line)
		}
	}
}

func TestEveryKeyIsDocumented(t *testing.T) {
	manual := string(testkit.ReadFile(t, testkit.Path(t, "docs", "manifest.md")))
	for _, table := range []reflect.Type{reflect.TypeFor[fileTable](), reflect.TypeFor[libraryTable](), reflect.TypeFor[programTable](), reflect.TypeFor[generateTable](), reflect.TypeFor[groupTable](), reflect.TypeFor[openCLTable]()} {
		for key := range keysOf(table) {
			if !regexp.MustCompile("`(\\[+(library\\.)?)?" + key + "\\]*`").MatchString(manual) {
				t.Errorf("docs/manifest.md lacks %s", key)
			}
		}
	}
	for _, block := range regexp.MustCompile("(?s)```toml\n(.*?)```").FindAllStringSubmatch(manual, -1) {
		if _, err := loadText(t, block[1], "linux"); err != nil {
			t.Errorf("an example in docs/manifest.md: %v", err)
		}
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(testkit.ReadFile(f, "testdata/frozen.toml"))
	f.Add([]byte("library = [{name = 'a', linux.libs = 1}]\n[wheel.urls]\na.b = 1"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if _, err := decode("a.toml", data, new(fileTable)); err != nil && !strings.HasPrefix(err.Error(), "a.toml:") {
			t.Errorf("the error does not name the file: %v", err)
		}
	})
}
