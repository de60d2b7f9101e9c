package fatbin

import (
	"bytes"
	"fmt"
	"testing"
)

func TestRegroupDropsMembersOfAGroup(t *testing.T) {
	_, r, c := load(t, "concat.fatbin")
	kept := []Entry{c.Entries[0], c.Entries[2]}
	group, err := Regroup(r, kept, kept[0].Compression)
	if err != nil {
		t.Fatal(err)
	}
	written := bytes.NewReader(append(Header(int64(len(group))), group...))
	again, err := Read(written, 0, written.Size())
	if err != nil || fmt.Sprint(again.Entries) != fmt.Sprint(kept) {
		t.Fatalf("wrote %v, and read %v, %v", kept, again.Entries, err)
	}
	for i, e := range again.Entries {
		want, err1 := kept[i].Payload(r)
		got, err2 := e.Payload(written)
		name, err3 := e.Name(written)
		if err1 != nil || err2 != nil || err3 != nil || !bytes.Equal(got, want) || e.Group == 0 || name != "answer.cu" {
			t.Errorf("%+v, named %q, is not the member that was written: %v, %v, %v", e, name, err1, err2, err3)
		}
	}
}

func TestAGroupWithAnOddTableStaysWhole(t *testing.T) {
	const table = HeaderSize + entryHeaderSize
	for what, at := range map[string]int{
		"the count":            table,
		"the table's size":     table + 4,
		"a member's offset":    table + 8 + 0x04,
		"a member's code size": table + 8 + 0x08,
	} {
		data, r, _ := load(t, "concat.fatbin")
		data[at]++
		c, err := Read(r, 0, r.Size())
		if err != nil || fmt.Sprint(c.Entries) != "[kind-0x100_0]" {
			t.Errorf("with %s changed: %v, %v", what, c.Entries, err)
		}
		if got := (List{{Arch: Arch{Number: 90}}}).Needs(c.Entries); len(got) != 1 {
			t.Errorf("with %s changed, the entry is dropped", what)
		}
	}
}
