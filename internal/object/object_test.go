package object

import (
	"bytes"
	"io"
	"slices"
	"testing"

	"github.com/cuthin/cuthin/internal/testkit"
)

var fixtures = []string{"scale.o", "scale-arm64.o", "scale.obj"}

func TestReadFindsCodeAndSymbols(t *testing.T) {
	for _, name := range fixtures {
		objects, err := Read(testkit.Path(t, "testdata", "bin", name), name)
		if err != nil {
			t.Fatal(err)
		}
		o := objects[0]
		if o.COFF != (name == "scale.obj") || len(o.Containers) != 1 || !slices.ContainsFunc(o.Symbols, func(s Symbol) bool { return !s.Data }) {
			t.Errorf("%s: %+v", name, o)
		}
	}
}

// Damage gives an error or a result, never a panic or a hang.
func FuzzRead(f *testing.F) {
	for _, name := range fixtures {
		data := testkit.ReadFile(f, testkit.Path(f, "testdata", "bin", name))
		f.Add(data)
		f.Add(data[:len(data)/2])
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		// Not through readOne, whose recover would hide a panic of ours.
		if r := io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data))); bytes.HasPrefix(data, []byte("\x7fELF")) {
			readOne(r, "fuzz")
		} else {
			new(Object).readCOFF(r)
		}
	})
}
