package e2e

import (
	"bytes"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/testkit"
	"github.com/cuthin/cuthin/thin"
)

var (
	deviceLinkRounds = flag.Int("device-links", 5, "how many random fatbins of each generation to link before and after thinning")
	deviceLinkSeed   = flag.Uint64("device-link-seed", 1, "the seed for those fatbins")
)

// relocatableEntries compiles a cubin and PTX for each architecture, every one
// storing a number of its own, and returns fatbinary's option for each.
func relocatableEntries(t *testing.T, dir string, archs []string) (options []string) {
	// With .version on the first line, fatbinary 12.9 stores PTX that no linker takes.
	const kernel = `
.version %s
.target sm_%s
.address_size 64
.visible .entry k(.param .u64 p) { .reg .b64 r; ld.param.u64 r, [p]; st.global.u32 [r], %d; ret; }
`
	for i, arch := range archs {
		// A linker refuses what a newer toolkit made, so the newest makes only what 12.9 cannot.
		ptxas, isa := testkit.CUDATool(t, "ptxas"), "8.8"
		if slices.Contains([]string{"88", "107", "110"}, strings.TrimRight(arch, "af")) {
			ptxas, isa = testkit.NewestCUDATool(t, "ptxas"), "9.4"
		}
		testkit.WriteFile(t, filepath.Join(dir, arch+".ptx"), fmt.Sprintf(kernel, isa, arch, 1000+i))
		testkit.WriteFile(t, filepath.Join(dir, "cubin.ptx"), fmt.Sprintf(kernel, isa, arch, 2000+i))
		testkit.Run(t, dir, ptxas, "-c", "-arch=sm_"+arch, "cubin.ptx", "-o", arch+".cubin")
		options = append(options, "--image3=kind=elf,sm="+arch+",file="+arch+".cubin", "--image3=kind=ptx,sm="+arch+",file="+arch+".ptx")
	}
	return options
}

// deviceLink returns what nvlink 12.9 makes of a fatbin, or nil if it refuses.
func deviceLink(t *testing.T, dir, input, arch string) []byte {
	return linkWith(t, testkit.CUDATool(t, "nvlink"), dir, input, arch)
}

func linkWith(t *testing.T, nvlink, dir, input, arch string) []byte {
	if testkit.Try(t, dir, nil, nvlink, "-arch=sm_"+arch, input, "-o", "linked.cubin").Code != 0 {
		return nil
	}
	return testkit.ReadFile(t, filepath.Join(dir, "linked.cubin"))
}

func thinBytes(t *testing.T, data []byte, arch string) []byte {
	list, err := fatbin.Parser{}.Parse(arch)
	if err != nil {
		t.Fatal(err)
	}
	input, err := thin.Open(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		t.Fatal(err)
	}
	plan, err := input.Plan(t.Context(), thin.Options{Targets: list, AllowUnserved: true})
	if err == nil {
		err = plan.Verify(plan, plan.Size())
	}
	var out bytes.Buffer
	if err == nil {
		_, err = plan.WriteTo(&out)
	}
	if err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

// A linkJob is one fatbin, and one name of the GPU that it is thinned for.
type linkJob struct {
	input, arch string
	entries     []string // for the report
}

// A deviceLinker returns what it makes of each link's input in dir, or nil where it refuses.
type deviceLinker func(dir string, links []linkJob) [][]byte

func nvlinkOf(t *testing.T, nvlink string) deviceLinker {
	return func(dir string, links []linkJob) (cubins [][]byte) {
		for _, l := range links {
			cubins = append(cubins, linkWith(t, nvlink, dir, l.input, l.arch))
		}
		return cubins
	}
}

// jitLinkOf does all its links in one process, since the library is slow to load.
func jitLinkOf(t *testing.T, program, library string) deviceLinker {
	return func(dir string, links []linkJob) (cubins [][]byte) {
		out := t.TempDir()
		var jobs strings.Builder
		for i, l := range links {
			fmt.Fprintf(&jobs, "-arch=sm_%s,-no-cache %s %d.cubin\n", l.arch, filepath.Join("in", l.input), i)
		}
		testkit.WriteFile(t, filepath.Join(out, "jobs"), jobs.String())
		if err := os.Symlink(dir, filepath.Join(out, "in")); err != nil {
			t.Fatal(err)
		}
		testkit.Run(t, out, program, library, "jobs")
		for i := range links {
			cubin, _ := os.ReadFile(filepath.Join(out, fmt.Sprint(i, ".cubin"))) // missing if the link failed
			cubins = append(cubins, cubin)
		}
		return cubins
	}
}

// randomLinks writes random fatbins to dir, and thins each into thinned for one of the neighbours.
// The first always holds what nvcc's -arch gives for an architecture with the suffix a, if there is one.
func randomLinks(t *testing.T, random *rand.Rand, archs []string, dir, thinned string) (links []linkJob) {
	options := relocatableEntries(t, dir, archs)
	specific := slices.IndexFunc(archs, func(arch string) bool { return strings.HasSuffix(arch, "a") })
	for round := range *deviceLinkRounds {
		var chosen []string
		for _, i := range random.Perm(len(options))[:2+random.IntN(6)] {
			chosen = append(chosen, options[i])
		}
		if random.IntN(4) == 0 {
			chosen = append(chosen, "--concat")
		}
		target := archs[random.IntN(len(archs))]
		if round == 0 && specific > 0 {
			target = archs[specific]
			chosen = options[2*specific-1:][:3] // the PTX of the architecture before, then its own cubin and PTX
		}
		input := fmt.Sprint(round, ".fatbin")
		create := append([]string{"-64", "--create=" + input, "--cmdline=--compile-only", "--device-c"}, chosen...)
		testkit.Run(t, dir, testkit.NewestCUDATool(t, "fatbinary"), create...)

		gpu := strings.TrimRight(target, "af")
		before := testkit.ReadFile(t, filepath.Join(dir, input))
		testkit.WriteFile(t, filepath.Join(thinned, input), thinBytes(t, before, gpu))
		for _, name := range archs {
			if strings.TrimRight(name, "af") == gpu {
				links = append(links, linkJob{input, name, chosen})
			}
		}
	}
	return links
}

// NVIDIA's linkers are the judges: each must give the same code after thinning, under each name of the GPU.
func TestDeviceLinksAreTheSameAfterThinning(t *testing.T) {
	t.Parallel()
	jitlink := filepath.Join(t.TempDir(), "jitlink")
	testkit.Run(t, "", testkit.Tool(t, "gcc"), fixtureSrc(t, "jitlink.c"), "-o", jitlink, "-ldl")
	linkers := map[string]deviceLinker{
		"nvlink 12.9":          nvlinkOf(t, testkit.CUDATool(t, "nvlink")),
		"nvlink 13.1":          nvlinkOf(t, cudaTool(t, "13.1", "nvlink")),
		"the newest nvlink":    nvlinkOf(t, testkit.NewestCUDATool(t, "nvlink")),
		"nvJitLink 12.9":       jitLinkOf(t, jitlink, testkit.JitLink(t, "12")),
		"the newest nvJitLink": jitLinkOf(t, jitlink, testkit.JitLink(t, "13")),
	}
	random := rand.New(rand.NewPCG(*deviceLinkSeed, 1))
	tried, kernels := 0, map[string]int{}
	for _, neighbours := range []string{
		"70 72 75 80 86 87 88 89",
		"80 88 89 90 90a",
		"90 100 100a 100f 103 103a 103f 107 107a 107f",
		"90 100f 101 101a 101f 110 110a 110f",
		"90 100 101 103 107 110 120 121",
		"90 120 120a 120f 121 121a 121f",
	} {
		dir, thinned := t.TempDir(), t.TempDir()
		links := randomLinks(t, random, strings.Fields(neighbours), dir, thinned)
		tried += len(links)
		for name, linkAll := range linkers {
			var working []linkJob
			var before [][]byte
			for i, cubin := range linkAll(dir, links) {
				if bytes.Contains(cubin, []byte(".text.k")) {
					working = append(working, links[i])
					before = append(before, cubin)
				}
			}
			kernels[name] += len(working)
			for i, after := range linkAll(thinned, working) {
				if l := working[i]; !bytes.Equal(before[i], after) {
					t.Errorf("for sm_%s, %s gives other code (%d bytes, then %d) from %s", l.arch, name, len(before[i]), len(after), l.entries)
				}
			}
		}
	}
	t.Logf("of %d links, these gave a kernel: %v", tried, kernels)
	for name := range linkers {
		if kernels[name] < tried/8 {
			t.Errorf("only %d of %d links by %s gave a kernel", kernels[name], tried, name)
		}
	}
}

// nvlink judges cubins, and ptxas judges PTX, as RunsOn does.
func TestRunsOnAgreesWithTheToolkit(t *testing.T) {
	t.Parallel()
	for _, neighbours := range []string{"50 52 53", "60 61 62", "70 72 75", "80 86 87 89", "100 100f 101 101f 103 103f", "120 120f 121"} {
		dir, archs := t.TempDir(), strings.Fields(neighbours)
		relocatableEntries(t, dir, archs)
		for _, built := range archs {
			for _, target := range archs {
				var code, gpu fatbin.Arch
				if code.UnmarshalText([]byte(built)) != nil || gpu.UnmarshalText([]byte(target)) != nil || gpu.Suffix != 0 {
					continue
				}
				accepted := map[fatbin.Kind]bool{
					fatbin.Cubin: deviceLink(t, dir, built+".cubin", target) != nil,
					fatbin.PTX:   testkit.Try(t, dir, nil, testkit.CUDATool(t, "ptxas"), "-arch=sm_"+target, built+".ptx", "-o", "out").Code == 0,
				}
				for kind, want := range accepted {
					if entry := (fatbin.Entry{Kind: kind, Arch: code}); entry.RunsOn(gpu) != want {
						t.Errorf("%v on %v: the toolkit says %v", entry, gpu, want)
					}
				}
			}
		}
	}
}
