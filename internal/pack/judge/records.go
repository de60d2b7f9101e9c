package judge

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/cuthin/cuthin/internal/pack"
	"github.com/cuthin/cuthin/internal/pack/records"
	"github.com/cuthin/cuthin/internal/phrase"
)

// A record is a package manager's, in both packages.
type record struct {
	place, name   string
	file          *file
	before, after []byte
	// fault is the verdict on it, at the end of its own layer or of the last.
	fault error
}

var errRecord = errors.New("it is not the original record with the thinned files brought up to date")

func (j *judge) addRecord(a, b *pack.Member) error {
	if !b.IsRecord() {
		return errRecord
	}
	r := &record{place: j.place, name: a.Name, file: new(file)}
	var err1, err2 error
	r.before, err1 = a.Text()
	r.after, err2 = b.Text()
	if bytes.Equal(r.before, r.after) {
		r.after = r.before
	} else { // another record may list this one
		algorithms := records.Likely(a.Name, append([]string{"md5"}, j.algorithms...))
		was, _ := records.SumsOf(bytes.NewReader(r.before), algorithms...) // memory can be read
		now, _ := records.SumsOf(bytes.NewReader(r.after), algorithms...)
		r.file.change = &records.Change{Was: []records.Sums{was}, Now: now}
	}
	j.tree.Add(a, r.file)
	j.records = append(j.records, r)
	return cmp.Or(err1, err2)
}

// judgeRecords gives the chosen records their verdicts, by the files as they now are.
func (j *judge) judgeRecords(chosen func(*record) bool) error {
	for _, r := range j.records {
		if chosen(r) {
			r.fault = j.judgeRecord(r)
		}
		if errors.As(r.fault, new(*records.NeedError)) {
			return r.fault
		}
	}
	return nil
}

// judgeRecord states the rule for records again, from the other side: each entry must be as true as it was.
func (j *judge) judgeRecord(r *record) error {
	before, err := records.Parse(r.name, r.before)
	if err != nil && r.file.change == nil {
		return nil // a damaged record stays as it is
	}
	after := before
	if err == nil && r.file.change != nil {
		after, err = records.Parse(r.name, r.after)
	}
	if err != nil {
		return errRecord
	}
	isGone := func(e records.Entry) bool { return j.tree.Get(before.Locate(e)).isRemoved() }
	kept := slices.DeleteFunc(slices.Clone(before.Entries), isGone)
	if len(kept) != len(after.Entries) || after != before && !bytes.Equal(before.Frame(isGone), after.Frame(isGone)) {
		return errRecord
	}
	for i, old := range kept {
		e := after.Entries[i]
		isRight := e.Size == old.Size && bytes.Equal(e.Digest, old.Digest)
		if f := j.tree.Follow(before.Locate(old)); f != nil && f != r.file && f.change != nil && !f.change.Removed {
			if err := old.Needs(f.change.Now); err != nil {
				return err
			}
			if slices.ContainsFunc(f.change.Was, old.Describes) {
				isRight = e.Describes(f.change.Now) && (e.Size < 0) == (old.Size < 0)
			}
		}
		if !isRight {
			return fmt.Errorf("%w: see its entry for %s", errRecord, phrase.Name(old.Path))
		}
	}
	return nil
}
