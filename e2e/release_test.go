package e2e

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/cuthin/cuthin/internal/testkit"
)

type releaseJSON struct {
	Libraries []struct {
		Name     string
		Variants []struct {
			Name, Path, SHA256 string
			Size               int
			DeviceCode         int `json:"device_code"`
			Serves             []string
		}
	}
}

func (p *buildProject) releaseRecord() (r releaseJSON) {
	p.Helper()
	if err := json.Unmarshal([]byte(p.read("dist/release.json")), &r); err != nil {
		p.Fatal(err)
	}
	return r
}

func (p *buildProject) distFiles() (files []string) {
	fs.WalkDir(os.DirFS(p.path("dist")), ".", func(path string, e fs.DirEntry, err error) error {
		if err == nil && !e.IsDir() {
			files = append(files, path)
		}
		return err
	})
	return files
}

func (p *buildProject) sizeOfSections(file string, names ...string) (size int) {
	for _, s := range p.elf(file).Sections {
		if slices.Contains(names, s.Name) {
			size += int(s.Size)
		}
	}
	return size
}

func TestRelease(t *testing.T) {
	t.Parallel()
	p := copyBuildProject(t, "small", "a", testkit.CUDA(t, "12.9"))
	table := p.cuthin("release")
	p.equal("files", p.distFiles(), []string{"SHA256SUMS", "blur_loader.h", "blur_loader.py", "fat/libblur.so",
		"release.json", "sm_75/libblur.so", "sm_80/libblur.so", "sm_90/libblur.so"})
	p.equal("files that sha256sum checked", strings.Count(testkit.Run(t, p.path("dist"), testkit.Tool(t, "sha256sum"), "-c", "SHA256SUMS"), ": OK"), 7)

	variants := p.releaseRecord().Libraries[0].Variants
	p.equal("the fat library's cubins", p.cubins("dist/fat/libblur.so"), []string{"sm_75", "sm_80", "sm_90"})
	for _, v := range variants {
		file := p.read("dist/" + v.Path)
		p.equal(v.Name+": size and sum", fmt.Sprint(v.Size, " ", v.SHA256), fmt.Sprintf("%d %x", len(file), sha256.Sum256([]byte(file))))
		p.equal(v.Name+": exports", p.exports("dist/"+v.Path), []string{"blur_error", "blur_image"})
		p.equal(v.Name+": in the table", strings.Contains(table, "dist/"+v.Path), true)
		p.equal(v.Name+": serves an RTX 4090", slices.Contains(v.Serves, "sm_89"), v.Name == "fat" || v.Name == "sm_80")
		p.equal(v.Name+": device code", v.DeviceCode, p.sizeOfSections("dist/"+v.Path, ".nv_fatbin", "__nv_relfatbin"))
		if v.Name != "fat" {
			p.equal(v.Name+": cubins", p.cubins("dist/"+v.Path), []string{v.Name})
			p.equal(v.Name+": smaller", v.Size < variants[0].Size, true)
		}
	}
	// With no GPU to be seen, it opens and runs as far as its first CUDA call.
	r := testkit.Try(t, p.dir, []string{"CUDA_VISIBLE_DEVICES="}, p.cc("demo.c", "-Iinclude"), "dist/sm_90/libblur.so")
	if r.Code != 3 || !strings.HasPrefix(r.Stdout, "CUDA error") {
		t.Errorf("the demo: %+v", r)
	}

	// The same bytes from another folder, run from elsewhere, with the manifest as Notepad saves it.
	q := copyBuildProject(t, "small", "mes projets/éß 中 $x", p.cuda)
	q.edit("cuthin.toml", `["sm_75", "sm_80", "sm_90"]`, "[7.5, 8.0, 90]")
	q.write("cuthin.toml", "\ufeff"+strings.ReplaceAll(q.read("cuthin.toml"), "\n", "\r\n"))
	p.cuthin("release", "-f", q.path("cuthin.toml"), "--jobs", "8")
	p.equal("sums from another folder", q.read("dist/SHA256SUMS"), p.read("dist/SHA256SUMS"))

	// A release that fails changes nothing.
	sums := p.read("dist/SHA256SUMS")
	p.write("cuthin.toml", "max_size = '100KB'\n"+p.read("cuthin.toml"))
	if r := p.try("release"); r.Code != 1 || !strings.Contains(r.Stderr, "over the limit") {
		t.Errorf("over budget: %+v", r)
	}
	p.equal("sums after a failure", p.read("dist/SHA256SUMS"), sums)
	testkit.Run(t, p.path("dist"), "sha256sum", "-c", "SHA256SUMS")

	p.edit("cuthin.toml", "max_size = '100KB'", "compress = 'zstd'")
	p.cuthin("release")
	p.equal("compress made it smaller", p.releaseRecord().Libraries[0].Variants[1].Size < variants[1].Size, true)
}

// newPartlyPortableProject has a library of which one object runs on any GPU, and a
// second library, with no device code, that needs it.
func newPartlyPortableProject(t testing.TB) *buildProject {
	files := buildTiny("#TOP", "objects = 'in/whole.o'\nsoname = 'libtiny.so.1'\n[[library]]\nname = 'front'\nsources = 'in/front.c'\nexports = '*'\nlibs = 'tiny'")
	files["in/whole.cu"], files["in/front.c"] = "__global__ void whole() {}", "int tiny_run(void); int front(void) { return tiny_run(); }"
	p := newBuildProject(t, files)
	// Its PTX runs on any later GPU, which must not pass for the library's running there.
	p.nvcc("-gencode=arch=compute_75,code=compute_75", "-Xcompiler=-fPIC", "-c", "in/whole.cu", "-o", "in/whole.o")
	return p
}

func TestReleaseRecordsWhatIsServed(t *testing.T) {
	t.Parallel()
	p := newPartlyPortableProject(t)
	servesHopper := func() (names []string) {
		for _, l := range p.releaseRecord().Libraries {
			for _, v := range l.Variants {
				if slices.Contains(v.Serves, "sm_90") {
					names = append(names, v.Path)
				}
			}
		}
		return names
	}
	p.cuthin("release")
	p.equal("with cubins only", servesHopper(), []string(nil))
	p.equal("a variant finds the library beside it", p.call("dist/sm_80/libfront.so", "front"), "5\n")

	p.write("dist/sm_80/notes.txt", "mine")
	p.cuthin("release", "--arch", "7.5+PTX 8.6")
	p.equal("with PTX", servesHopper(), []string{"fat/libtiny.so", "sm_75/libtiny.so", "fat/libfront.so", "sm_75/libfront.so"})
	p.equal("left of the earlier release", slices.DeleteFunc(p.distFiles(), func(f string) bool { return !strings.HasPrefix(f, "sm_80/") }), []string{"sm_80/notes.txt"})

	p.edit("in/front.c", "tiny_run();", "tiny_run() + 1;")
	p.equal("build warns of old variants", strings.Contains(p.try("build", "--arch", "7.5+PTX 8.6").Stderr, "from an earlier build"), true)

	p.edit("cuthin.toml", "#TOP", "keep_ptx = true")
	p.cuthin("release", "--arch", "7.5+PTX 8.6")
	p.equal("with keep_ptx", slices.Contains(servesHopper(), "sm_86/libtiny.so"), true)
}

func TestReleasedPluginsKeepToThemselves(t *testing.T) {
	t.Parallel()
	p := copyBuildProject(t, "plugins", "plugins", testkit.CUDA(t, "12.9"))
	p.cuthin("release")
	host := p.cc("host.c")
	for _, variant := range []string{"fat", "sm_80"} {
		one, two := "dist/"+variant+"/libone.so", "dist/"+variant+"/libtwo.so"
		p.equal(variant, p.run(host, "plugin_host", one, two), "1 2 and 0 still loaded\n")
		p.cuthin("symbols", "audit", one, two)
	}

	// The same sources, linked by hand, show that the test can fail.
	for id, name := range []string{"one.so", "two.so"} {
		p.nvcc("-arch=sm_80", "-shared", "-Xcompiler=-fPIC", "-cudart=static", fmt.Sprint("-DID=", id+1), "plugin.cu", "-o", name)
	}
	p.equal("linked by hand", strings.HasPrefix(p.run(host, "plugin_host", "./one.so", "./two.so"), "1 1 and "), true)
	p.equal("audit of those", p.try("symbols", "audit", "one.so", "two.so").Code, 1)
}

func TestReleaseFromAnotherModule(t *testing.T) {
	t.Parallel()
	p := newBuildProject(t, nil)
	p.cuthin("init", "2 My Kernels", "--clone", testkit.Path(t))
	if r := p.try("init", "2 My Kernels"); r.Code != 1 || !strings.Contains(r.Stderr, "exists already") {
		t.Errorf("a second init: %+v", r)
	}
	p.equal("the clone's path is relative", regexp.MustCompile(`=> "?\.\./`).MatchString(p.read("2 My Kernels/go.mod")), true)
	p.dir, p.env = p.path("2 My Kernels"), []string{"MAGEFILE_CACHE=" + t.TempDir(), "GOFLAGS=", "GOWORK=off"}
	if r := testkit.Try(t, p.dir, p.environ(), testkit.Tool(t, "go"), "tool", "mage", "release:thin", "-arch=sm_80,sm_90"); r.Code != 0 {
		t.Fatalf("mage: %+v", r)
	}
	p.equal("cubins", p.cubins("dist/sm_90/libmy_kernels.so"), []string{"sm_90"})
	p.equal("exports", p.exports("dist/sm_90/libmy_kernels.so"), []string{"my_kernels_square"})
	p.equal("left for cuthin build to do", p.build("--arch", "sm_80,sm_90"), []string(nil))

	// With no architectures in the manifest, those of the release are built.
	p.write("cuthin.toml", regexp.MustCompile(`(?m)^arch .*`).ReplaceAllString(p.read("cuthin.toml"), ""))
	p.env = append(p.env, "DESTDIR=")
	if r := testkit.Try(t, p.dir, p.environ(), testkit.Tool(t, "go"), "tool", "mage", "install", "-prefix=out", "-arch=8.6"); r.Code != 0 {
		t.Fatalf("mage install: %+v", r)
	}
	p.equal("installed cubins", p.cubins("out/lib/libmy_kernels.so"), []string{"sm_80"})
	p.equal("the installed header", p.read("out/include/my_kernels.h"), p.read("include/my_kernels.h"))
}
