package e2e

import (
	"archive/zip"
	"bytes"
	"debug/pe"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/cuthin/cuthin/inspect"
	"github.com/cuthin/cuthin/internal/testkit"
)

// strayPTX runs on every GPU, so a package that holds it always has something that runs.
const strayPTX = ".version 7.0\n.target sm_52\n.address_size 64\n.visible .entry k()\n{\nret;\n}\n"

// packAs writes the files as one kind of package, and returns its name.
func (r imageRig) packAs(kind string, files map[string]string) string {
	var members []tarMember
	var zipped bytes.Buffer
	archive := zip.NewWriter(&zipped)
	inWheel := map[string][]byte{}
	for name, data := range files {
		r.write("fat/"+name, data)
		members = append(members, tarFile(name, data))
		inWheel["demo/"+name] = []byte(data)
		w, err := archive.Create(name)
		r.must(err)
		fmt.Fprint(w, data)
	}
	r.must(archive.Close())
	switch kind {
	case "tar":
		r.write("fat.tar", tarOf(r, members...))
	case "zip":
		r.write("fat.zip", zipped.String())
	case "image":
		layout := r.layout("fat.image")
		layout.tag(layout.image("amd64", "gzip", tarOf(r, members...)))
	case "wheel":
		return wheelPack(r, "demo-1.0", "linux_x86_64", inWheel)
	default:
		return "fat"
	}
	return "fat." + kind
}

func TestAPackageKnowsWhichGPUsLostKernels(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"folder", "tar", "zip", "wheel", "image"} {
		for _, library := range []string{"libsample.so", "sample.dll"} {
			t.Run(kind+" "+library, func(t *testing.T) {
				t.Parallel()
				r := newImageRig(t)
				r.cuthin(0, "prune -arch sm_120 "+fixturePath(t, "scale.fatbin")+" -o other.fatbin")
				fat := r.packAs(kind, map[string]string{library: r.fixture(library), "other.fatbin": r.read("other.fatbin"), "k.ptx": strayPTX})
				command, thin := "thin", "thin."+kind
				if kind == "wheel" {
					command, thin = "wheel", "wheels/demo-1.0+sm80-py3-none-linux_x86_64.whl"
					r.cuthin(0, "wheel "+fat+" --arch 80 -o wheels")
				} else {
					r.cuthin(0, "thin "+fat+" --arch 80 -o "+thin)
				}

				r.cuthin(0, "check "+fat+" --arch T4")
				// sm_86 runs the code of sm_80, and the library never had any for sm_60.
				r.cuthin(0, "check "+thin+" --arch 60,80,86")
				r.says(r.cuthin(1, "check "+thin+" --arch T4,130").Stdout, "FAILED: sm_75 lost kernels in", "FAILED: sm_130 lost kernels in")
				r.says(r.cuthin(0, "inspect "+thin).Stdout, "thinned for sm_80", "sm_75, ", "newer GPUs")
				r.says(r.cuthin(1, command+" "+thin+" --arch T4 -o again").Stderr, library+": sm_75 lost kernels", "thinned for sm_80")
				r.absent("again")
			})
		}
	}
}

func TestTheRightGPUPassesBesideALibraryThatNeverServedIt(t *testing.T) {
	t.Parallel()
	r := newImageRig(t)
	r.packAs("folder", map[string]string{"libsample.so": r.fixture("libsample.so"), "sample.dll": r.fixture("sample.dll")})
	r.cuthin(0, "thin fat --arch 100 -o thin")
	r.says(r.cuthin(0, "check thin --arch 100").Stdout, "nothing runs")
	r.cuthin(0, "thin thin --arch 100 -o again")
	r.equal("thinning again", r.read("again/libsample.so"), r.read("thin/libsample.so"))
}

func wantStampFor80(t *testing.T, path string) {
	t.Helper()
	report, _ := runJSON[inspect.SizeReport](t, "inspect", path)
	if s := report.Files[0].Stamp; s == nil || fmt.Sprint(s.ThinnedFor) != "[sm_80]" || len(s.Lost) == 0 {
		t.Errorf("the stamp of %s is %+v", path, s)
	}
}

func TestTheStampOfAnELFFileSurvivesTools(t *testing.T) {
	t.Parallel()
	r := newImageRig(t)
	for _, tool := range [][]string{
		{testkit.Tool(t, "strip")},
		{testkit.Tool(t, "eu-strip")},
		{testkit.Tool(t, "llvm-strip-19", "llvm-strip"), "--strip-unneeded"},
		{testkit.Tool(t, "llvm-strip-19", "llvm-strip"), "--keep-section=.note.cuthin.gpus"},
		{testkit.Tool(t, "patchelf"), "--set-rpath", "$ORIGIN/../demo.libs"},
		{testkit.NewPatchelf(t), "--set-soname", "libsample-0123abcd.so"},
		{testkit.Cuthin(t), "thin", "--arch", "80", "--strip", "--in-place"},
	} {
		r.write("a.so", r.thinAlone("libsample.so", "80"))
		testkit.Run(t, r.dir, tool[0], append(tool[1:], "a.so")...)
		wantStampFor80(t, r.path("a.so"))
		r.cuthin(0, "thin a.so --arch 86 --strip -o b.so")
	}
}

func TestTheStampOfADLLSurvivesStrip(t *testing.T) {
	t.Parallel()
	for flags, hasSection := range map[string]bool{"-shared -s": true, "-shared -g": false} {
		dir := t.TempDir()
		fat := linkPE(t, dir, "a.dll", flags)
		for _, strip := range []string{testkit.Tool(t, "x86_64-w64-mingw32-strip"), testkit.Tool(t, "llvm-strip-19", "llvm-strip")} {
			out := filepath.Join(t.TempDir(), "a.dll")
			mustCuthin(t, dir, "thin", fat, "--arch", "80", "-o", out)
			testkit.Run(t, dir, strip, out)
			wantStampFor80(t, out)

			image, err := pe.NewFile(bytes.NewReader(testkit.ReadFile(t, out)))
			if err != nil {
				t.Fatal(err)
			}
			if (image.Section(".cuthin") != nil) != hasSection {
				t.Errorf("%s: whether the stamp has a section should be %v", flags, hasSection)
			}
			next := image.Sections[0].VirtualAddress
			for _, s := range image.Sections {
				if s.VirtualAddress != next {
					t.Errorf("%s: %s leaves a gap before %s, which Windows refuses", flags, strip, s.Name)
				}
				next = (s.VirtualAddress + s.VirtualSize + 0xfff) &^ 0xfff
			}
		}
	}
}

func TestAnImageWithNoStampsGoesByItsAnnotation(t *testing.T) {
	t.Parallel()
	r := newImageRig(t)
	r.write("old.so", r.thinAlone("libsample.so", "80,90"))
	r.run("objcopy", "--remove-section .note.cuthin.gpus old.so")
	old := r.layout("old")
	plain := old.image("amd64", "gzip", tarOf(t, tarFile("old.so", r.read("old.so")), tarFile("k.ptx", strayPTX)))
	manifest, err := os.ReadFile(old.blobPath(plain.Digest))
	r.must(err)
	old.tag(old.put(plain.MediaType, `{"annotations":{"io.github.cuthin.gpus":"sm_80,sm_90"},`+string(manifest[1:])))

	// The new stamps of an image that is thinned again know nothing of the first run.
	r.cuthin(0, "thin old --arch 80 -o narrower")
	r.cuthin(0, "thin old --arch all -o whole")
	for _, image := range []string{"old", "narrower", "whole"} {
		r.cuthin(0, "check "+image+" --arch 80,86")
		r.says(r.cuthin(1, "check "+image+" --arch T4").Stdout, "FAILED: sm_75 lost kernels", "annotation")
		r.says(r.cuthin(1, "thin "+image+" --arch T4 -o t4").Stderr, "sm_75 lost kernels", "annotation")
		r.absent("t4")
	}
}

func TestAFirstStampTellsOfFatbinsThatWereEmptiedBefore(t *testing.T) {
	t.Parallel()
	r := newImageRig(t)
	nvcc := cudaTool(t, "12.9", "nvcc")
	for name, archs := range map[string]string{"wide": "-gencode=arch=compute_80,code=[sm_80,sm_86] -gencode=arch=compute_90,code=sm_90", "t4": "-arch=compute_75 -code=sm_75"} {
		r.write(name+".cu", "__global__ void "+name+"(int *p) { *p = 1; }")
		r.run(nvcc, "-Xcompiler -fPIC -c "+name+".cu "+archs)
	}
	r.run("gcc", "-shared wide.o t4.o -o fat.so")
	r.cuthin(0, "thin fat.so --arch 80,90 -o old.so")
	r.run("objcopy", "--remove-section .note.cuthin.gpus old.so")
	r.packAs("folder", map[string]string{"lib.so": r.read("old.so"), "k.ptx": strayPTX})

	for out, command := range map[string]string{"thinned": "thin fat/lib.so --arch 80", "pruned": "prune fat/lib.so -arch sm_80"} {
		r.write(out+"/k.ptx", strayPTX)
		r.cuthin(0, command+" -o "+out+"/lib.so")
		r.cuthin(0, "check "+out+" --arch 80")
		r.says(r.cuthin(1, "check "+out+" --arch T4").Stdout, "FAILED: sm_75 lost kernels", "left no record")
		r.says(r.cuthin(0, "inspect "+out).Stdout, "earlier losses presumed", "sm_75")
		r.cuthin(0, "verify fat.so "+out+"/lib.so --arch 80")
	}
}
