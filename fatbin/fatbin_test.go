package fatbin

import (
	"bytes"
	"fmt"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/cuthin/cuthin/internal/testkit"
)

var fixtures = map[string]string{
	"scale.fatbin":  "[sm_61 sm_75 sm_80 sm_86 compute_90 sm_90 sm_90a]",
	"shift.fatbin":  "[compute_75 sm_75 sm_80 sm_90 sm_100f sm_120]",
	"lz4.fatbin":    "[lto_80 compute_80 sm_80 sm_90]",
	"family.fatbin": "[sm_80 sm_86 sm_100f]",
	"concat.fatbin": "[sm_80 sm_86 sm_90]",
}

func load(t testing.TB, name string) ([]byte, *bytes.Reader, Fatbin) {
	data := testkit.ReadFile(t, testkit.Path(t, "testdata", "bin", name))
	r := bytes.NewReader(data)
	c, err := Read(r, 0, r.Size())
	if err != nil {
		t.Fatal(err)
	}
	return data, r, c
}

// reassemble puts a fatbin together again from the places that its entries claim.
func reassemble(data []byte, entries []Entry) []byte {
	var body []byte
	for _, e := range entries {
		body = append(body, data[e.Offset:][:e.Size]...)
	}
	return append(Header(int64(len(body))), body...)
}

func TestReadAccountsForEveryByte(t *testing.T) {
	for name, want := range fixtures {
		data, _, c := load(t, name)
		if got := fmt.Sprint(c.Entries); got != want {
			t.Errorf("%s holds %s, want %s", name, got, want)
		}
		if !bytes.Equal(reassemble(data, c.Entries), data) {
			t.Errorf("the entries of %s do not add up to it", name)
		}
	}
}

// cuobjdump must extract the same cubins from every way of storing them.
func TestRecodeIsReadByNVIDIA(t *testing.T) {
	cuobjdump := testkit.CUDATool(t, "cuobjdump")
	for _, name := range []string{"scale.fatbin", "lz4.fatbin", "family.fatbin"} {
		_, r, c := load(t, name)
		e := c.Entries[slices.IndexFunc(c.Entries, func(e Entry) bool { return e.String() == "sm_80" })]
		code, err := e.Payload(r)
		if err != nil || !bytes.HasPrefix(code, []byte("\x7fELF")) {
			t.Fatalf("%s: the payload is not a cubin: %v", name, err)
		}
		for _, stored := range []Compression{Raw, LZ4, Zstd} {
			entry, err := e.Recode(r, stored, "renamed")
			if err != nil {
				t.Fatal(err)
			}
			data := append(Header(int64(len(entry))), entry...)
			again, err := Read(bytes.NewReader(data), 0, int64(len(data)))
			if err != nil || again.Entries[0].Compression != stored {
				t.Fatalf("%s as %v read back as %+v, %v", name, stored, again, err)
			}
			dir := t.TempDir()
			testkit.Run(t, dir, cuobjdump, "-xelf", "all", testkit.WriteFile(t, filepath.Join(dir, "a.fatbin"), data))
			if got := testkit.ReadFile(t, filepath.Join(dir, "renamed.sm_80.cubin")); !bytes.Equal(got, code) {
				t.Errorf("%s as %v: cuobjdump extracted other bytes", name, stored)
			}
		}
	}
}

func TestRecodeKeepsUnknownFields(t *testing.T) {
	data, r, c := load(t, "scale.fatbin")
	entry := c.Entries[0]
	copy(data[entry.Offset+0x30:], "whatever")
	data[entry.Offset+0x2f] = 0x40
	packed, err := entry.Recode(r, Zstd, "")
	if err != nil {
		t.Fatal(err)
	}
	entry.Offset, entry.Size, entry.Compression = 0, int64(len(packed)), Zstd
	back, err := entry.Recode(bytes.NewReader(packed), Raw, "")
	if want := data[c.Entries[0].Offset:][:c.Entries[0].Size]; err != nil || !bytes.Equal(back, want) {
		t.Errorf("the entry did not survive a round trip through zstd: %v", err)
	}
}

func TestDamageIsRefused(t *testing.T) {
	const entry = HeaderSize
	for _, c := range []struct {
		file string
		at   int
		put  uint64
		want string
	}{
		{"family.fatbin", 0, 0x10_0002_ba55ed50, "not a version 1 fatbin"},
		{"family.fatbin", 8, 1 << 63, "but only"},
		{"family.fatbin", 8, 8, "cut short"},
		{"family.fatbin", entry + 0x04, 8, "a header of 8 bytes"},
		{"family.fatbin", entry + 0x08, ^uint64(0), "has only"},
		{"family.fatbin", entry + 0x10, 1 << 30, "compressed bytes"},
		{"family.fatbin", entry + 0x1c, 0, "cannot exist"},
		{"family.fatbin", entry + 0x38, 100, "does not decompress to"},
		{"family.fatbin", entry + 0x38, 1 << 30, "does not decompress to"},
		{"family.fatbin", entry + 0x38, 1 << 40, "limit"},
		{"family.fatbin", entry + 0x40, 0, "damaged"},
	} {
		data, r, _ := load(t, c.file)
		le.PutUint64(data[c.at:], c.put)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		fat, err := Read(r, 0, r.Size())
		if err == nil {
			_, err = fat.Entries[0].Payload(r)
		}
		runtime.ReadMemStats(&after)
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%#x at %#x: got %v, want an error with %q", c.put, c.at, err, c.want)
		}
		if n := after.TotalAlloc - before.TotalAlloc; n > 16<<20 {
			t.Errorf("%#x at %#x: allocated %d bytes", c.put, c.at, n)
		}
	}
}

func FuzzRead(f *testing.F) {
	for _, name := range []string{"lz4.fatbin", "family.fatbin", "concat.fatbin"} {
		data, _, _ := load(f, name)
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		r := bytes.NewReader(data)
		c, err := Read(r, 0, r.Size())
		if err != nil {
			return
		}
		if !bytes.Equal(reassemble(data, c.Entries), data[:c.Size]) {
			t.Fatal("the entries do not add up to the fatbin")
		}
		for _, entry := range c.Entries {
			entry.Name(r)
			entry.Options(r)
			entry.Recode(r, LZ4, "x")
		}
	})
}
