package cubin

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/testkit"
)

// payloads returns the code of one kind in the fixtures.
func payloads(t testing.TB, kind fatbin.Kind) (all [][]byte) {
	for _, name := range []string{"lz4.fatbin", "family.fatbin"} {
		r := bytes.NewReader(testkit.ReadFile(t, testkit.Path(t, "testdata", "bin", name)))
		c, err := fatbin.Read(r, 0, r.Size())
		if err != nil {
			t.Fatal(err)
		}
		for _, e := range c.Entries {
			if e.Kind != kind {
				continue
			}
			code, err := e.AppendPayload([]byte("kept"), r)
			want, _ := e.Payload(r)
			if err != nil || string(code) != "kept"+string(want) {
				t.Fatalf("%s: %v does not append its payload: %v", name, e, err)
			}
			all = append(all, want)
		}
	}
	return all
}

// countsEachByteOnce requires that both the owners and the spans add up to size.
func countsEachByteOnce(t *testing.T, l *Layout, size int) {
	owned, end := l.Shared.Total(), 0
	for _, f := range l.Functions {
		owned += f.Bytes.Total()
	}
	for _, s := range l.Spans {
		if s.Start != end || s.End < s.Start {
			t.Fatalf("span %v follows %d", s, end)
		}
		end = s.End
	}
	if owned != int64(size) || end != size || slices.Min(l.Shared[:]) < 0 {
		t.Fatalf("of %d bytes, %d have an owner and %d a span; shared: %v", size, owned, end, l.Shared)
	}
}

func FuzzCubin(f *testing.F) {
	for _, code := range payloads(f, fatbin.Cubin) {
		f.Add(code)
	}
	var l Layout
	f.Fuzz(func(t *testing.T, data []byte) {
		if l.ReadCubin(data) == nil {
			countsEachByteOnce(t, &l, len(data))
		}
	})
}

func FuzzPTX(f *testing.F) {
	for _, code := range payloads(f, fatbin.PTX) {
		f.Add(code)
	}
	var l Layout
	f.Fuzz(func(t *testing.T, text []byte) {
		l.ReadPTX(text)
		countsEachByteOnce(t, &l, len(text))
	})
}

func TestKernelOwnsItsSectionsAndNames(t *testing.T) {
	for _, code := range payloads(t, fatbin.Cubin) {
		var l Layout
		if err := l.ReadCubin(code); err != nil || len(l.Functions) != 1 {
			t.Fatalf("%d functions: %v", len(l.Functions), err)
		}
		f := l.Functions[0]
		if !f.Kernel || f.Bytes[Code] < int64(len(f.Text)) || f.Bytes[Constants] == 0 || f.Bytes[Names] == 0 || l.Shared[Code] != 0 {
			t.Errorf("%s: kernel %v, with %v; shared: %v", f.Name, f.Kernel, f.Bytes, l.Shared)
		}
	}
}

func TestDamagedCubinsAreRefused(t *testing.T) {
	sound := payloads(t, fatbin.Cubin)[0]
	table := le.Uint64(sound[0x28:])
	for want, damage := range map[string]func(b []byte){
		"ELF header":         func(b []byte) { b[0] = 0 },
		"64-bit":             func(b []byte) { b[4] = 1 },
		"no section headers": func(b []byte) { le.PutUint64(b[0x28:], 1<<63) },
		"ends within":        func(b []byte) { le.PutUint16(b[0x3c:], 9999) },
		"claims":             func(b []byte) { le.PutUint64(b[table+3*sectionHeaderSize+0x20:], 1<<64-1) },
		"limit is 1048576": func(b []byte) {
			le.PutUint16(b[0x3c:], 0)
			le.PutUint64(b[table+0x20:], maxSections+1)
		},
	} {
		data := slices.Clone(sound)
		damage(data)
		if err := new(Layout).ReadCubin(data); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestPTXKernelsEndAtTheirBrace(t *testing.T) {
	first := ".visible .entry a(\n\t.param .u64 p\n)\n{\n\tcall (r), f, (x);\n{\n}\n\tret;\n}"
	second := ".entry b\r\n(\r\n)\r\n{\r\n}"
	text := ".version 8.0\n// .entry remark(\n" + first + "\n.func (.param .b32 r) f(.param .b32 x)\n{\n}\n" + second + "\n.section .debug_str\n{\n}\n"
	var l Layout
	l.ReadPTX([]byte(text))
	var got []string
	for _, f := range l.Functions {
		got = append(got, string(f.Name), string(f.Text))
	}
	if !slices.Equal(got, []string{"a", first, "b", second}) {
		t.Errorf("got %q", got)
	}
}
