package wheel

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cuthin/cuthin/internal/splice"
	"github.com/cuthin/cuthin/internal/spool"
)

func TestUntouchedMembersAreCopied(t *testing.T) {
	input := zipped(t, append(recorded(sample()), member{path: sampleInfo + "RECORD.jws"}, member{path: sampleInfo + "RECORD.p7s"}))
	w, err := readAll(input, sampleName)
	if err != nil {
		t.Fatal(err)
	}
	if want := []string{sampleInfo + "RECORD.jws", sampleInfo + "RECORD.p7s"}; !slices.Equal(w.Signatures, want) {
		t.Errorf("signatures: %q", w.Signatures)
	}
	describe := func(data []byte) map[string]string {
		members := map[string]string{}
		for _, f := range unzipped(t, data).File {
			r, _ := f.OpenRaw()
			raw, _ := io.ReadAll(r)
			members[f.Name] = fmt.Sprintf("%v %v method %d %x", f.Mode(), f.Modified.UTC(), f.Method, raw)
		}
		return members
	}
	before, after := describe(input), describe(written(t, w))
	for _, m := range sample() {
		if before[m.path] != after[m.path] {
			t.Errorf("%s: was %s, is %s", m.path, before[m.path], after[m.path])
		}
	}
	if len(after) != len(sample())+1 {
		t.Errorf("%d members; want the sample's and RECORD, without signatures", len(after))
	}
}

func TestDated(t *testing.T) {
	for epoch, want := range map[int64]string{1700000001: "2023-11-14 22:13:20", 0: "1980-01-01 00:00:00", 1 << 40: "2107-12-31 23:59:58"} {
		w := marked(t, open(t, sampleName, sample()).Dated(time.Unix(epoch, 0)), StyleVariant, "x1")
		for _, f := range unzipped(t, written(t, w)).File {
			if got := f.Modified.Format(time.DateTime); got != want {
				t.Errorf("epoch %d: %s is dated %s, want %s", epoch, f.Name, got, want)
			}
		}
	}
}

func TestCheckSeesADamagedOutput(t *testing.T) {
	w := marked(t, open(t, sampleName, sample()), StyleLocal, "x1")
	data := written(t, w)
	for _, f := range unzipped(t, data).File {
		if f.CompressedSize64 == 0 {
			continue
		}
		offset, _ := f.DataOffset()
		damaged := slices.Clone(data)
		damaged[offset+int64(f.CompressedSize64)/2] ^= 0x10
		a := Archive{Name: w.Name, Plan: splice.Of(bytes.NewReader(damaged), 0, int64(len(damaged)))}
		wantError(t, a.Check(t.Context()), f.Name)
	}
}

func TestNewContentsAreRecorded(t *testing.T) {
	const tool = "My.Pkg-1.0.data/scripts/tool"
	scratch, err := spool.New()
	if err != nil {
		t.Fatal(err)
	}
	defer scratch.Close()
	for _, text := range []string{"", "x", strings.Repeat("several chunks ", 200_000)} {
		replaced := open(t, sampleName, sample()).Replace(map[string][]byte{tool: []byte(text)})
		streamed := open(t, sampleName, sample())
		streamed.Files[streamed.find(tool)].Content, err = Deflate(t.Context(), scratch, strings.NewReader(text))
		if err != nil {
			t.Fatal(err)
		}
		for _, w := range []*Wheel{replaced, streamed} {
			out := written(t, w)
			if textOf(t, out, tool) != text {
				t.Errorf("%d bytes: others came back", len(text))
			}
			row := fmt.Sprintf("%s,%s,%d\n", tool, hashOf(text), len(text))
			if !strings.Contains(textOf(t, out, sampleInfo+"RECORD"), row) {
				t.Errorf("RECORD lacks %q", row)
			}
			if info, _ := fs.Stat(unzipped(t, out), tool); info.Mode() != 0o755 {
				t.Errorf("%d bytes: the mode became %v", len(text), info.Mode())
			}
		}
	}
}
