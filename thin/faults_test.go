package thin

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/device/scan"
	"github.com/cuthin/cuthin/internal/splice"
)

// A plannerFault spoils one stage of planning a linked file for sm_86.
type plannerFault struct {
	keep   func(fatbin.Entry) bool
	change func(*scan.File, *splice.Change)
	want   string // in the error
}

func (fault plannerFault) plan(t *testing.T, name string) *Plan {
	data := fixture(t, name)
	in, err := Open(bytes.NewReader(data), int64(len(data)))
	if err == nil {
		err = in.file.Trace()
	}
	if err != nil {
		t.Fatal(err)
	}
	p := planner{Options: Options{Targets: targets(t, "86")}}
	if fault.keep != nil {
		p.Keep = func(entries []fatbin.Entry, _ bool) (kept []int) {
			for i, e := range entries {
				if fault.keep(e) {
					kept = append(kept, i)
				}
			}
			return kept
		}
	}
	bodies, err := p.fatbins(t.Context(), in.file)
	if err != nil {
		t.Fatal(err)
	}
	pack := packer{file: in.file, bodies: bodies}
	for _, r := range in.file.Regions {
		if err := pack.inPlace(r); err != nil {
			t.Fatal(err)
		}
	}
	change := pack.change()
	if fault.change != nil {
		fault.change(in.file, &change)
	}
	rewrite := p.linkedPE
	if in.file.ELF != nil {
		rewrite = p.linkedELF
	}
	body, err := rewrite(in.file, change)
	if err != nil {
		t.Fatal(err)
	}
	return &Plan{body: body, original: in.file, targets: p.Targets}
}

func TestPlannerFaultsAreStopped(t *testing.T) {
	for name, fault := range map[string]plannerFault{
		"none":            {},
		"nothing kept":    {keep: func(fatbin.Entry) bool { return false }, want: "is missing, which sm_86 needs"},
		"the wrong minor": {keep: func(e fatbin.Entry) bool { return e.Arch.Number == 80 }, want: "sm_86 entry is missing"},
		"a stale wrapper": {want: "wrapper", change: func(_ *scan.File, c *splice.Change) {
			c.Edits = slices.DeleteFunc(c.Edits, func(e splice.Edit) bool { return e.Size == 8 })
		}},
		"a changed host byte": {want: "host byte", change: func(f *scan.File, c *splice.Change) {
			data := make([]byte, f.Size)
			f.R.ReadAt(data, 0)
			c.Edits = append(c.Edits, splice.Put(int64(bytes.Index(data, []byte("sample_r"))), []byte("S")))
		}},
		"a wrong cut": {want: "failed its check", change: func(_ *scan.File, c *splice.Change) {
			c.Free[0].Addr -= 8192
			c.Free[0].Size += 8192
		}},
	} {
		for _, file := range []string{"libsample.so", "sample.dll"} {
			plan := fault.plan(t, file)
			err := plan.Verify(plan, plan.Size())
			if (err == nil) != (fault.want == "") || err != nil && !strings.Contains(err.Error(), fault.want) {
				t.Errorf("%s, %s: got %v; want %q", file, name, err, fault.want)
			}
		}
	}
}
