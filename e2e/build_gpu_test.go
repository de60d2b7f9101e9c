//go:build gpu

package e2e

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cuthin/cuthin/internal/testkit"
)

// buildOnGPU copies a project, to be built with the nvcc on PATH, and returns
// it with the first GPU's architecture and one that the GPU cannot run.
func buildOnGPU(t *testing.T, project string) (p *buildProject, gpu, older string) {
	t.Helper()
	t.Parallel()
	nvcc, err := filepath.EvalSymlinks(testkit.Tool(t, "nvcc"))
	if err != nil {
		t.Fatal(err)
	}
	gpu = "sm_" + strings.ReplaceAll(strings.TrimSpace(testkit.Run(t, "", testkit.Tool(t, "nvidia-smi"), "--id=0", "--query-gpu=compute_cap", "--format=csv,noheader")), ".", "")
	if older = "sm_80"; gpu == "sm_75" {
		testkit.Missing(t, "a GPU newer than sm_75")
	} else if strings.HasPrefix(gpu, "sm_8") {
		older = "sm_75"
	}
	return copyBuildProject(t, project, project, filepath.Dir(filepath.Dir(nvcc))), gpu, older
}

func TestBuildExampleOnGPU(t *testing.T) {
	p, gpu, older := buildOnGPU(t, "example")
	t.Log(p.cuthin("release", "--arch", "native,"+older))
	demo := p.cc("demo.c", "-Iinclude")
	const allRight = ": 38715 of 38715 pixels are right\n"
	for _, variant := range []string{gpu, "fat"} {
		p.equal(variant, p.run(demo, "dist/"+variant+"/libblur.so"), "blur"+allRight+"sort"+allRight+"sort_16"+allRight+"sums"+allRight)
	}
	r := testkit.Try(t, p.dir, nil, demo, "dist/"+older+"/libblur.so")
	if t.Log(older, r.Stdout); r.Code != 3 || !strings.HasPrefix(r.Stdout, "CUDA error ") {
		t.Errorf("%s on %s: %+v", older, gpu, r)
	}
	p.cuthin("release", "--arch", older)
	p.equal("a library that was only ever built for "+older, testkit.Try(t, p.dir, nil, demo, "dist/fat/libblur.so"), r)
	if doctor := p.cuthin("doctor"); !strings.Contains(doctor, "("+gpu+")") {
		t.Errorf("doctor does not show the GPU:\n%s", doctor)
	}
}

// Each variant must work exactly if release.json says that it serves this GPU.
func TestBuildFeaturesOnGPU(t *testing.T) {
	for _, form := range []string{"cubins", "PTX"} {
		t.Run(form, func(t *testing.T) {
			p, gpu, older := buildOnGPU(t, "features")
			gencode := func(arch, code string) string {
				return fmt.Sprintf("-gencode=arch=compute_%[1]s,code=%[2]s_%[1]s", arch[3:], code)
			}
			list, serving := older+","+gpu, []string{"fat", gpu}
			if form == "PTX" {
				list, serving = older+"+PTX", []string{"fat", older}
				p.prebuild(gencode(older, "sm"), gencode(older, "compute"))
			} else {
				p.prebuild(gencode(older, "sm"), gencode(gpu, "sm"))
			}
			t.Log(p.cuthin("release", "--arch", list))
			lib, _ := filepath.Glob(filepath.Join(p.cuda, "targets", "*", "lib"))
			launch := p.cc("launch.c", "-I"+filepath.Join(lib[0], "..", "include"), "-L"+lib[0], "-Wl,-rpath,"+lib[0], "-lcudart")

			const features = "39\n4950\n7\n"
			callFeatures := func(path string) string { return p.call(path, "features_prebuilt", "features_nested", "vendor_run") }
			p.cuthin("thin", "dist/fat", "--arch", "native", "-o", "native")
			p.equal("the fat library, thinned afterwards", callFeatures("native/libfeatures.so"), features)

			for _, l := range p.releaseRecord().Libraries {
				for _, v := range l.Variants {
					var got, want string
					switch path := "dist/" + v.Path; l.Name {
					case "features": // prebuilt device code, dynamic parallelism, a kernel from an archive
						got, want = callFeatures(path), features
					case "lto":
						got, want = p.call(path, "lto_run"), "42\n"
					case "kernels":
						got, want = testkit.Try(t, p.dir, nil, launch, path).Stdout, "100 110 120\n"
					default:
						continue
					}
					t.Logf("%s: %q", v.Path, got)
					// Dynamic parallelism needs NVIDIA's device runtime, whose code for this GPU is a cubin.
					if l.Name != "features" || v.Name != older {
						p.equal(v.Path+" is right", got == want, slices.Contains(serving, v.Name))
					}
					p.equal(v.Path+" is recorded to serve "+gpu, slices.Contains(v.Serves, gpu), got == want)
				}
			}
		})
	}
}

func TestBuildPluginsOnGPU(t *testing.T) {
	p, gpu, _ := buildOnGPU(t, "plugins")
	p.cuthin("release", "--arch", gpu)
	result := p.run(p.cc("host.c"), "plugin_device", "dist/"+gpu+"/libone.so", "dist/"+gpu+"/libtwo.so")
	p.equal("the kernels that ran", result, "1 2 and 0 still loaded\n")
}

// Device-linked sources, a whole-program wgmma kernel and a device-linked group share one library.
func TestBuildGroupsOnGPU(t *testing.T) {
	p, gpu, older := buildOnGPU(t, "groups")
	if gpu != "sm_90" {
		testkit.Missing(t, "a Hopper GPU")
	}
	all := []string{"groups_generic", "groups_wgmma", "groups_narrow"}
	t.Log(p.cuthin("release"))
	for _, variant := range []string{"fat", gpu} {
		p.equal(variant, p.call("dist/"+variant+"/libgroups.so", all...), "22\n8192\n55\n")
	}

	// With a group for another GPU, this one is in the gap, where the rest must still work.
	p.edit("cuthin.toml", "[\"90a\"]\nlanguage", "'"+older+"'\nlanguage")
	p.cuthin("release")
	for _, variant := range []string{"fat", gpu} {
		library := "dist/" + variant + "/libgroups.so"
		p.equal(variant+" beside a gap", p.call(library, all[:2]...), "22\n8192\n")
		p.equal(variant+" fails in the gap", strings.HasPrefix(p.call(library, all[2]), "-"), true)
		p.equal(variant+" serves "+gpu, strings.Contains(p.served()[variant], gpu), true)
	}
}
