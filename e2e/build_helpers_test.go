package e2e

import (
	"debug/elf"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/cuthin/cuthin/internal/testkit"
)

// A buildProject is a folder with a manifest, and the toolkit that builds it.
type buildProject struct {
	testing.TB
	dir, cuda string
	env       []string
}

// newBuildProject writes the files into a new folder, to be built with CUDA 12.9.
func newBuildProject(t testing.TB, files map[string]string) *buildProject {
	t.Helper()
	p := &buildProject{TB: t, dir: t.TempDir(), cuda: testkit.CUDA(t, "12.9")}
	for name, text := range files {
		p.write(name, text)
	}
	return p
}

// copyBuildProject copies a project of testdata into a folder of the given name.
func copyBuildProject(t testing.TB, project, folder, cuda string) *buildProject {
	t.Helper()
	p := &buildProject{TB: t, dir: filepath.Join(t.TempDir(), folder), cuda: cuda}
	if err := os.CopyFS(p.dir, os.DirFS(testkit.Path(t, "testdata", project))); err != nil {
		t.Fatal(err)
	}
	return p
}

func (p *buildProject) path(name string) string { return filepath.Join(p.dir, name) }
func (p *buildProject) read(name string) string { return string(testkit.ReadFile(p, p.path(name))) }
func (p *buildProject) write(name, text string) { testkit.WriteFile(p, p.path(name), text) }

// edit replaces text that must be there.
func (p *buildProject) edit(name, old, new string) {
	p.Helper()
	if !strings.Contains(p.read(name), old) {
		p.Fatalf("%s lacks %q", name, old)
	}
	p.write(name, strings.Replace(p.read(name), old, new, 1))
}

func (p *buildProject) environ() []string {
	return append([]string{"CUDA_HOME=" + p.cuda, "CUDAHOSTCXX=", "CXX=", "CUDAARCHS=", "TORCH_CUDA_ARCH_LIST="}, p.env...)
}

func (p *buildProject) try(args ...string) testkit.Result {
	p.Helper()
	return testkit.Try(p, p.dir, p.environ(), testkit.Cuthin(p), args...)
}

// cuthin runs a command that must succeed, and returns its standard output.
func (p *buildProject) cuthin(args ...string) string {
	p.Helper()
	r := p.try(args...)
	if r.Code != 0 {
		p.Fatalf("cuthin %q: exit %d\n%s%s", args, r.Code, r.Stdout, r.Stderr)
	}
	return r.Stdout
}

// build builds, and returns the sorted labels of the tools that ran.
func (p *buildProject) build(args ...string) (labels []string) {
	p.Helper()
	var report struct {
		Commands []struct {
			Label string
			Args  []string
		}
	}
	if err := json.Unmarshal([]byte(p.cuthin(append([]string{"build", "--json"}, args...)...)), &report); err != nil {
		p.Fatal(err)
	}
	for _, c := range report.Commands {
		if len(c.Args) > 0 {
			labels = append(labels, c.Label)
		}
	}
	slices.Sort(labels)
	return labels
}

// run runs another program in the project's folder.
func (p *buildProject) run(tool string, args ...string) string {
	p.Helper()
	return testkit.Run(p, p.dir, tool, args...)
}

func (p *buildProject) nvcc(args ...string) {
	p.Helper()
	p.run(filepath.Join(p.cuda, "bin", "nvcc"), args...)
}

// cc compiles a C program, and returns its path.
func (p *buildProject) cc(source string, flags ...string) string {
	p.Helper()
	program := p.path(strings.TrimSuffix(filepath.Base(source), ".c"))
	p.run(testkit.Tool(p, "gcc"), slices.Concat([]string{"-Wall", "-Werror", source, "-o", program}, flags, []string{"-ldl"})...)
	return program
}

// call opens a library, and returns what each function returns, a line each.
func (p *buildProject) call(library string, functions ...string) string {
	p.Helper()
	if _, err := os.Stat(p.path("call")); err != nil {
		p.cc(testkit.Path(p, "testdata", "features", "call.c"))
	}
	return p.run(p.path("call"), append([]string{p.path(library)}, functions...)...)
}

func (p *buildProject) elf(name string) *elf.File {
	p.Helper()
	f, err := elf.Open(p.path(name))
	if err != nil {
		p.Fatal(err)
	}
	p.Cleanup(func() { f.Close() })
	return f
}

// exports asks nm, and returns the names sorted.
func (p *buildProject) exports(name string) []string {
	p.Helper()
	return slices.Sorted(strings.FieldsSeq(p.run(testkit.Tool(p, "nm"), "-D", "--defined-only", "--format=just-symbols", name)))
}

// cubins asks cuobjdump for the architectures of a file's linked cubins.
func (p *buildProject) cubins(name string) (archs []string) {
	p.Helper()
	for line := range strings.Lines(p.run(testkit.CUDATool(p, "cuobjdump"), "-lelf", name)) {
		if parts := strings.Split(line, "."); strings.HasPrefix(line, "ELF file") {
			archs = append(archs, parts[len(parts)-2])
		}
	}
	slices.Sort(archs)
	return slices.Compact(archs)
}

func (p *buildProject) equal(what string, got, want any) {
	p.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		p.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// prebuild makes the object and the archive that testdata/features links.
func (p *buildProject) prebuild(gencode ...string) {
	p.Helper()
	p.write("prebuilt/members/.keep", "")
	for source, object := range map[string]string{"add": "add.o", "triple": "members/triple.o", "unreferenced": "members/unreferenced.o"} {
		p.nvcc(append(gencode, "-Xcompiler", "-fPIC", "-dc", "third_party/"+source+".cu", "-o", "prebuilt/"+object)...)
	}
	p.run(testkit.Tool(p, "ar"), "rcs", "prebuilt/libvendor.a", "prebuilt/members/triple.o", "prebuilt/members/unreferenced.o")
}

// buildTiny is the smallest project with a kernel.
func buildTiny(top, library string) map[string]string {
	return map[string]string{
		"cuthin.toml": "arch = 'sm_80'\n" + top + "\n[[library]]\nname = 'tiny'\nsources = '*.{cu,cpp,c}'\nexports = 'tiny_*'\n" + library,
		"tiny.cu":     "__global__ void kernel() {}\nextern \"C\" int tiny_run() { kernel<<<1, 1>>>(); return 5; }\n",
	}
}
