package scan

import (
	"bytes"
	"compress/zlib"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/testkit"
)

// plainBundle has 3,000 bytes of code for gfx90a, and 1,000 for gfx1030.
func plainBundle() []byte {
	b := le.AppendUint64([]byte(bundleMagic), 3)
	offset := uint64(1000)
	for i, id := range []string{"host-x86_64-unknown-linux--", "hipv4-amdgcn-amd-amdhsa--gfx90a:xnack+", "hipv4-amdgcn-amd-amdhsa--gfx1030"} {
		size := []uint64{0, 3000, 1000}[i]
		b = append(le.AppendUint64(le.AppendUint64(le.AppendUint64(b, offset), size), uint64(len(id))), id...)
		offset += size
	}
	return append(b, make([]byte, int(offset)-len(b))...)
}

func compressedBundle(version, method byte) []byte {
	plain := plainBundle()
	var packed bytes.Buffer
	if method == 0 {
		w := zlib.NewWriter(&packed)
		w.Write(plain)
		w.Close()
	} else {
		w, _ := zstd.NewWriter(&packed)
		w.Write(plain)
		w.Close()
	}
	b := append([]byte(compressedMagic), version, 0, method, 0)
	switch version {
	case 1:
		b = le.AppendUint32(b, uint32(len(plain)))
	case 2:
		b = le.AppendUint32(le.AppendUint32(b, uint32(24+packed.Len())), uint32(len(plain)))
	default:
		b = le.AppendUint64(le.AppendUint64(b, uint64(32+packed.Len())), uint64(len(plain)))
	}
	return append(le.AppendUint64(b, 0), packed.Bytes()...)
}

// inOpaqueFile puts data in a 32-bit ELF file, all of which is searched.
func inOpaqueFile(data ...[]byte) []byte {
	return append([]byte("\x7fELF\x01\x01\x01"+strings.Repeat("\x00", 57)), slices.Concat(data...)...)
}

func sampleCubin(t testing.TB) []byte {
	data := testkit.ReadFile(t, testkit.Path(t, "testdata", "bin", "scale.fatbin"))
	c, err := fatbin.Read(bytes.NewReader(data), 0, int64(len(data)))
	if err != nil {
		t.Fatal(err)
	}
	i := slices.IndexFunc(c.Entries, func(e fatbin.Entry) bool { return e.Kind == fatbin.Cubin })
	cubin, err := c.Entries[i].Payload(bytes.NewReader(data))
	if err != nil {
		t.Fatal(err)
	}
	return cubin
}

func findUnthinned(data []byte) (Unthinned, error) {
	f, err := Open(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return Unthinned{}, err
	}
	return f.FindUnthinned()
}

func TestEachFormOfBundle(t *testing.T) {
	for i, bundle := range [][]byte{plainBundle(), compressedBundle(1, 0), compressedBundle(1, 1), compressedBundle(2, 0), compressedBundle(3, 1)} {
		size := int64(len(bundle))
		padding := make([]byte, -size&4095)
		found, err := findUnthinned(slices.Concat(bundle, padding, bundle))
		want := []HIPCode{{"gfx90a:xnack+", size * 3 / 5}, {"gfx1030", size / 5}}
		if err != nil || len(found.HIP) != 4 || !slices.Equal(found.HIP[2:], want) {
			t.Errorf("form %d: got %v, %v; want twice %v", i, found.HIP, err, want)
		}
	}
	found, err := findUnthinned(compressedBundle(9, 1))
	if err != nil || len(found.HIP) != 1 || found.HIP[0].Target != unknownTarget {
		t.Errorf("a later version gives %v, %v", found.HIP, err)
	}
}

func TestCubinsAtTheEdgesOfChunks(t *testing.T) {
	cubin := sampleCubin(t)
	for before := 16<<10 - 64 - 40; before < 16<<10; before++ {
		found, err := findUnthinned(inOpaqueFile(make([]byte, before), cubin, cubin, cubin[:len(cubin)/2]))
		if err != nil || len(found.Arrays) != 2 {
			t.Fatalf("after %d bytes: %d cubins, %v", before, len(found.Arrays), err)
		}
	}
}

func TestFalseHeadersAreRefused(t *testing.T) {
	// Each reads a table of 4,000 sections, and then finds it unsound.
	header := slices.Clone(sampleCubin(t)[:64])
	le.PutUint64(header[0x28:], 64)
	le.PutUint16(header[0x3c:], 4000)
	_, err := findUnthinned(inOpaqueFile(bytes.Repeat(header, 8000)))
	if err == nil || !strings.Contains(err.Error(), "false headers") {
		t.Errorf("got %v", err)
	}
}

func FuzzUnthinned(f *testing.F) {
	for _, seed := range [][]byte{plainBundle(), compressedBundle(1, 0), compressedBundle(2, 1), compressedBundle(3, 1), inOpaqueFile(sampleCubin(f))} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		found, _ := findUnthinned(data)
		for _, code := range found.HIP {
			if code.Size < 0 || code.Size > int64(len(data)) {
				t.Fatalf("%v in %d bytes", code, len(data))
			}
		}
		for _, cubin := range found.Arrays {
			if cubin.Size > int64(len(data)) {
				t.Fatalf("a cubin of %d bytes in %d", cubin.Size, len(data))
			}
		}
	})
}
