package thin

import (
	"bytes"
	"flag"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/binfmt/ar"
	"github.com/cuthin/cuthin/internal/device/scan"
	"github.com/cuthin/cuthin/internal/testkit"
)

func TestMain(m *testing.M) {
	flag.Set("rapid.seed", "1")
	flag.Set("rapid.nofailfile", "true")
	os.Exit(m.Run())
}

func fixture(t testing.TB, name string) []byte {
	if name != "both.a" {
		return testkit.ReadFile(t, testkit.Path(t, "testdata", "bin", name))
	}
	archive, err := ar.Create([]ar.File{
		{Name: "scale.o", Data: fixture(t, "scale.o"), Symbols: []string{"scale"}},
		{Name: "notes.txt", Data: []byte("odd")},
		{Name: "shift.obj", Data: fixture(t, "shift.obj"), Symbols: []string{"shift"}},
	})
	if err != nil {
		t.Fatal(err)
	}
	return archive
}

var fixtures = []string{"libsample.so", "sample.dll", "scale.o", "shift-arm64.o", "scale.obj", "both.a", "scale.fatbin", "lz4.fatbin", "family.fatbin"}

// thinned returns the checked result of thinning data.
func thinned(t testing.TB, data []byte, opts Options) ([]byte, error) {
	in, err := Open(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return nil, err
	}
	plan, err := in.Plan(t.Context(), opts)
	if err != nil {
		return nil, err
	}
	var out bytes.Buffer
	if _, err := plan.WriteTo(&out); err != nil {
		return nil, err
	}
	return out.Bytes(), plan.Verify(bytes.NewReader(out.Bytes()), int64(out.Len()))
}

// loaded returns the code that gpu takes from each fatbin of data.
func loaded(t rapid.TB, data []byte, gpu fatbin.Arch) (code [][]string) {
	file, err := scan.Open(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		t.Fatal(err)
	}
	for leaf := range file.Leaves() {
		for _, c := range leaf.Fatbins() {
			var payloads []string
			for _, i := range fatbin.Loads(c.Entries, gpu) {
				payload, err := c.Entries[i].Payload(leaf.R)
				if err != nil {
					t.Fatal(err)
				}
				payloads = append(payloads, string(payload))
			}
			code = append(code, payloads)
		}
	}
	return code
}

func targets(t testing.TB, text string) fatbin.List {
	list, err := fatbin.Parser{}.Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return list
}

func TestPromises(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		original := fixture(t, rapid.SampledFrom(fixtures).Draw(r, "file"))
		opts := Options{
			AllowUnserved: true,
			KeepPTX:       rapid.Bool().Draw(r, "keep PTX"),
			Deep:          rapid.Bool().Draw(r, "deep"),
			Compress:      rapid.SampledFrom([]fatbin.Compression{fatbin.Raw, fatbin.Raw, fatbin.LZ4, fatbin.Zstd}).Draw(r, "compress"),
		}
		for _, gpu := range rapid.SliceOfNDistinct(rapid.SampledFrom(fatbin.Known()[7:]), 1, 4, rapid.ID).Draw(r, "GPUs") {
			opts.Targets = append(opts.Targets, fatbin.Target{Arch: gpu, PTX: rapid.Bool().Draw(r, "+PTX")})
		}
		must := func(data []byte, opts Options) []byte {
			out, err := thinned(t, data, opts)
			if err != nil {
				r.Fatal(err)
			}
			return out
		}

		once := must(original, opts)
		if len(once) > len(original) && opts.Compress != fatbin.LZ4 {
			r.Errorf("the file grew from %d to %d bytes", len(original), len(once))
		}
		if !bytes.Equal(must(original, opts), once) {
			r.Errorf("the same input gave another output")
		}
		if !bytes.Equal(must(once, opts), once) {
			r.Errorf("thinning twice differs from thinning once")
		}
		for _, gpu := range opts.Targets.GPUs() {
			if !cmp.Equal(loaded(r, original, gpu), loaded(r, once, gpu)) {
				r.Errorf("%v loads other bytes", gpu)
			}
		}
		opts.Targets = opts.Targets[:1]
		if gpu := opts.Targets[0].Arch; !cmp.Equal(loaded(r, original, gpu), loaded(r, must(once, opts), gpu)) {
			r.Errorf("%v loads other bytes from a variant of a variant", gpu)
		}
	})
}

func TestKeepingEverythingChangesNothing(t *testing.T) {
	for _, name := range fixtures {
		original := fixture(t, name)
		if out, err := thinned(t, original, Options{Targets: targets(t, "all"), KeepPTX: true, AllowUnserved: true}); err != nil || !bytes.Equal(out, original) {
			t.Errorf("%s changed: %v", name, err)
		}
	}
}

func TestEveryTruncationIsRefused(t *testing.T) {
	for _, name := range fixtures {
		data := fixture(t, name)
		// A cut that leaves only part of a header is no longer recognisable.
		for size := 2000; size < len(data)-64; size += 1 + size/16 {
			if _, err := thinned(t, data[:size], Options{Targets: targets(t, "80")}); err == nil || !strings.Contains(err.Error(), "truncated or damaged") {
				t.Errorf("%s cut to %d bytes: got %v", name, size, err)
			}
		}
	}
}

func TestVerifyNoticesABadWrite(t *testing.T) {
	data := fixture(t, "libsample.so")
	in, err := Open(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		t.Fatal(err)
	}
	plan, err := in.Plan(t.Context(), Options{Targets: targets(t, "90")})
	if err != nil {
		t.Fatal(err)
	}
	out, _ := io.ReadAll(io.NewSectionReader(plan, 0, plan.Size()))
	if err := plan.Verify(bytes.NewReader(out), plan.Size()-1); err == nil {
		t.Error("a short file passed")
	}
	out[len(out)/2]++
	if err := plan.Verify(bytes.NewReader(out), plan.Size()); err == nil {
		t.Error("a changed byte passed")
	}
}

// fuzz feeds changed copies of real files through the whole pipeline. Errors
// are fine; a panic, a hang or a changed result for the GPU is not.
func fuzz(f *testing.F, names ...string) {
	opts := Options{Targets: targets(f, "80"), Deep: true, DropSignature: true}
	for _, name := range names {
		// Small seeds are mutated where it matters far more often.
		small, err := thinned(f, fixture(f, name), Options{Targets: targets(f, "75 80 86 90"), Compress: fatbin.Zstd})
		if err != nil {
			f.Fatal(err)
		}
		f.Add(small)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		before := slices.Clone(data)
		out, err := thinned(t, data, opts)
		if !bytes.Equal(data, before) {
			t.Fatal("the input was changed")
		}
		if err == nil && len(out) > 2*len(data)+64<<10 {
			t.Fatalf("%d bytes became %d", len(data), len(out))
		}
	})
}

func FuzzELF(f *testing.F) { fuzz(f, "libsample.so", "scale.o", "shift-arm64.o") }
func FuzzPE(f *testing.F)  { fuzz(f, "sample.dll", "scale.obj", "both.a") }

// FuzzStrip starts from a file that is thin already, so that only stripping changes it.
func FuzzStrip(f *testing.F) {
	opts := Options{Targets: targets(f, "80"), Compress: fatbin.Zstd, AllowUnserved: true}
	small, err := thinned(f, fixture(f, "libsample.so"), opts)
	if err != nil {
		f.Fatal(err)
	}
	f.Add(small)
	opts.Strip, opts.Compress = true, fatbin.Raw
	f.Fuzz(func(t *testing.T, data []byte) {
		out, err := thinned(t, data, opts)
		if err == nil && len(out) > 2*len(data)+16<<20 {
			t.Fatalf("%d bytes became %d", len(data), len(out))
		}
	})
}
