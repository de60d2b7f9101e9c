package thin

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/device/scan"
	"github.com/cuthin/cuthin/internal/device/stamp"
	"github.com/cuthin/cuthin/internal/device/verify"
)

var linkedFixtures = []string{"libsample.so", "sample.dll"}

func scanned(t rapid.TB, data []byte) *scan.File {
	f, err := scan.Open(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		t.Fatal(err)
	}
	return f
}

func thinnedFor(t *testing.T, data []byte, gpus string) []byte {
	t.Helper()
	out, err := thinned(t, data, Options{Targets: targets(t, gpus)})
	if err != nil {
		t.Fatal(err)
	}
	return out
}

func TestAGPULosesKernelsJustIfFewerFatbinsServeIt(t *testing.T) {
	gpus := append(fatbin.Known(), fatbin.Arch{Number: 104}, fatbin.Arch{Number: 130}, fatbin.Arch{Number: 990})
	rapid.Check(t, func(r *rapid.T) {
		data := fixture(t, rapid.SampledFrom(fixtures).Draw(r, "file"))
		opts := Options{AllowUnserved: true, KeepPTX: rapid.Bool().Draw(r, "keep PTX"), Strip: rapid.Bool().Draw(r, "strip")}
		for _, gpu := range rapid.SliceOfNDistinct(rapid.SampledFrom(gpus), 1, 3, rapid.ID).Draw(r, "GPUs") {
			opts.Targets = append(opts.Targets, fatbin.Target{Arch: gpu})
		}
		in, err := Open(bytes.NewReader(data), int64(len(data)))
		if err != nil {
			r.Fatal(err)
		}
		plan, err := in.Plan(t.Context(), opts)
		if err != nil {
			r.Fatal(err)
		}
		after, err := scan.Open(plan, plan.Size())
		if err != nil {
			r.Fatal(err)
		}
		if (after.Stamp != nil) != after.Linked() || after.Linked() && !slices.Equal(after.Stamp.Named.GPUs(), opts.Targets.GPUs()) {
			r.Fatalf("the stamp is %+v", after.Stamp)
		}
		for _, gpu := range gpus {
			// LTO IR that stays is no stand-in for code that the driver loaded.
			had, has := in.file.Coverage(gpu), after.Coverage(gpu)
			want := has.Unserved > had.Unserved || has.Native+has.JIT < had.Native+had.JIT
			if plan.Lost(gpu) != want || after.Linked() && after.Stamp.Lost.Has(gpu) != want {
				r.Errorf("whether %v lost kernels should be %v", gpu, want)
			}
		}
	})
}

func TestThinningInTwoStepsGivesTheSameStamp(t *testing.T) {
	for _, name := range linkedFixtures {
		fat := fixture(t, name)
		for _, steps := range [][2]string{{"80 90", "90"}, {"75 80 120", "80"}, {"86 89", "89"}} {
			direct := thinnedFor(t, fat, steps[1])
			stepped := thinnedFor(t, thinnedFor(t, fat, steps[0]), steps[1])
			if scanned(t, direct).Stamp.Stamp != scanned(t, stepped).Stamp.Stamp {
				t.Errorf("%s, %v: the stamps differ", name, steps)
			}
			// Each cut in an ELF file adds a segment, so only there may the layouts differ.
			mayDiffer := name == "libsample.so" && steps[0] != "86 89"
			if !mayDiffer && !bytes.Equal(direct, stepped) {
				t.Errorf("%s, %v: the files differ", name, steps)
			}
		}
	}
}

func TestThinningAgainRefusesOnlyAGPUThatLostKernels(t *testing.T) {
	for _, name := range linkedFixtures {
		once := thinnedFor(t, fixture(t, name), "80")
		_, err := thinned(t, once, Options{Targets: targets(t, "80 90")})
		if !errors.As(err, new(*LostError)) || !errors.As(err, new(*UnservedError)) {
			t.Errorf("%s: got %v", name, err)
		}
		// sm_86 takes the cubins of sm_80, and sm_50 never had any code.
		for _, gpus := range []string{"86", "50 80", "all"} {
			again, err := thinned(t, once, Options{Targets: targets(t, gpus), AllowUnserved: true})
			if err != nil || !bytes.Equal(again, once) {
				t.Errorf("%s changed for %s: %v", name, gpus, err)
			}
		}
	}
}

func TestAnUnreadableStampCountsAgainstEachGPUThatLacksCode(t *testing.T) {
	for _, name := range linkedFixtures {
		for at, want := range map[int64]string{0: "damaged", 8: "newer cuthin", 140: "damaged"} {
			data := thinnedFor(t, fixture(t, name), "80 90")
			data[scanned(t, data).Stamp.Offset+at] ^= 4
			_, err := thinned(t, data, Options{Targets: targets(t, "50")})
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%s, byte %d: got %v", name, at, err)
			}
			if scanned(t, thinnedFor(t, data, "90")).Stamp.Err == nil {
				t.Errorf("%s, byte %d: thinning again hid the damage", name, at)
			}
		}
	}
}

func TestVerifyRefusesAFalseStamp(t *testing.T) {
	t4, maxwell := stamp.SetOf(fatbin.Arch{Number: 75}), stamp.SetOf(fatbin.Arch{Number: 50})
	for _, name := range linkedFixtures {
		fat := fixture(t, name)
		for want, forge := range map[string]func(*stamp.Stamp){
			"sm_75 lost kernels, and it does not say so": func(s *stamp.Stamp) { s.Lost = s.Lost.Without(t4) },
			"it says that sm_50 lost kernels":            func(s *stamp.Stamp) { s.Lost = s.Lost.Or(maxwell) },
			"it tells of emptied fatbins":                func(s *stamp.Stamp) { s.Presumed = true },
			"it names sm_75":                             func(s *stamp.Stamp) { s.Named = s.Named.Or(t4) },
		} {
			data := thinnedFor(t, fat, "90")
			found := scanned(t, data).Stamp
			forge(&found.Stamp)
			copy(data[found.Offset:], found.Encode())
			_, err := verify.Compare(scanned(t, fat), scanned(t, data), targets(t, "90"))
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%s: got %v; want %q", name, err, want)
			}
		}
	}
}
