package judge

import (
	"errors"
	"fmt"
	"slices"

	"github.com/cuthin/cuthin/internal/device/serve"
	"github.com/cuthin/cuthin/internal/device/stamp"
	"github.com/cuthin/cuthin/internal/pack"
	"github.com/cuthin/cuthin/internal/phrase"
)

// decidedFile returns the file of a draft, with what its decision says of GPUs.
func (j *judge) decidedFile(d *pack.Decision) *file {
	if j.output == noDraft {
		return new(file)
	}
	switch v := d.In(j.output); {
	case v.Removed:
		return &file{lost: v.Reach.Runs()}
	case v.Changed:
		return &file{reach: &v.Reach, lost: v.Reach.Lost}
	case d != nil && d.Versions != nil:
		return &file{reach: &v.Reach}
	}
	return new(file)
}

// addRecalled takes in a member that an earlier run judged, since later layers' links and records may lead to it.
func (j *judge) addRecalled(m *pack.Member) {
	d := m.Decision
	if m.Kind != pack.File || d == nil && !j.mayRemove {
		j.tree.Add(m, nil)
		return
	}
	f := j.decidedFile(d)
	if d != nil && d.Recalled != nil {
		d = d.Recalled.Outcome
	}
	f.change = d.Change(j.output)
	j.tree.Add(m, f)
}

// judgeClaim is called at the end of a file system.
func (j *judge) judgeClaim() error {
	was, is := j.claims[0], j.claims[1]
	if is == nil || was.Text == "" && is.Text == "" {
		return nil
	}
	var reach serve.Reach
	var lost stamp.Set
	j.tree.Each(func(f *file) {
		lost = lost.Or(f.lost)
		if f.reach != nil {
			reach.Add(*f.reach)
		}
	})
	if wrong := is.Admitted.And(lost); !wrong.Empty() {
		return fmt.Errorf("it may start on %s, which lost kernels", some(wrong))
	}
	if was.Text == is.Text {
		return nil
	}
	if err := j.judgeHistory(was, is); err != nil {
		return err
	}
	// Between these two bounds it matters how much of the code runs on a GPU, and which files were excluded.
	runs := reach.Runs()
	if wrong := is.Admitted.Without(runs).Without(is.Named); is.Limits && !runs.Empty() && !wrong.Empty() {
		return fmt.Errorf("it may start on %s, where none of its device code runs", some(wrong))
	}
	if wrong := reach.Whole().Without(lost).Or(is.Named).And(was.Admitted).Without(is.Admitted); !wrong.Empty() {
		return fmt.Errorf("it may not start on %s, which it serves", some(wrong))
	}
	return nil
}

func (j *judge) judgeHistory(was, is *pack.Claim) error {
	runs := len(is.History) - len(was.History)
	switch {
	case is.Err != nil:
		return is.Err
	case runs < 1 || !slices.Equal(is.History[:len(was.History)], was.History):
		return errors.New("its history is not the original's, with a line for the thinning")
	case runs > 1 || is.Original == was.Digest:
	case j.output != noDraft:
		return fmt.Errorf("it names %s as its original", is.Original)
	default:
		j.OtherOriginal = is.Original
	}
	return nil
}

// some names GPUs of a set, those that exist if there are any.
func some(gpus stamp.Set) string {
	if known := gpus.Known(); len(known) > 0 {
		return phrase.And(known)
	}
	return gpus.GPUs()[0].String()
}
