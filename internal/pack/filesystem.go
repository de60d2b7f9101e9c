package pack

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"path"
	"slices"

	"github.com/cuthin/cuthin/internal/pack/records"
	"github.com/cuthin/cuthin/internal/phrase"
	"github.com/cuthin/cuthin/thin"
)

// A FileSystem is a package's members as they would be unpacked, with what was decided about them.
type FileSystem struct {
	Tree[Decision]
	// Records has the decisions about those.
	Records []*Decision

	files []*Decision
}

// Add unpacks a member. d may be nil, or else belong to an earlier name of the same file.
func (f *FileSystem) Add(m *Member, d *Decision) {
	f.Tree.Add(m, d)
	switch {
	case d == nil || d.Member == nil || m.Link != "":
	case d.IsRecord():
		f.Records = append(f.Records, d)
	default:
		f.files = append(f.files, d)
	}
}

// Files returns those that were decided about, for the output at position i. Their paths start with input and output.
func (f *FileSystem) Files(i int, input, output string) (files []DraftFile) {
	visible := map[*Decision]bool{}
	f.Each(func(d *Decision) { visible[d] = true })
	for _, d := range f.files {
		files = append(files, DraftFile{Decision: d, Version: d.In(i), Input: input + d.Name, Output: output + d.Name, Hidden: !visible[d]})
	}
	return files
}

// A Mending is what a record must become.
type Mending struct {
	Record *Decision
	// Text is nil if the record stays as it is.
	Text []byte
	// Remark says why it is not all true of the files that changed.
	Remark string
	// Change is the change to the record itself, if there is one.
	Change *records.Change
	// Basis is a digest of the changes to all that it lists, and empty if there are none. With the old text, it decides the rest.
	Basis []byte
}

// dependOn adds to the basis.
func (m *Mending) dependOn(facts ...any) {
	sum := sha256.Sum256(fmt.Appendln(m.Basis, facts...))
	m.Basis = sum[:]
}

// ChangesIn returns what [FileSystem.Mend] needs for the output at position i.
func ChangesIn(i int) func(*Decision) *records.Change {
	return func(d *Decision) *records.Change { return d.Change(i) }
}

// Mend works out what some records must say of the file system as it now is.
// Each comes before those that list it, since they must follow its change too.
func (f *FileSystem) Mend(ctx context.Context, job *Job, list []*Decision, changeOf func(*Decision) *records.Change) ([]Mending, error) {
	changed := func(d *Decision) bool { return changeOf(d) != nil }
	anyChanged := slices.ContainsFunc(f.files, changed)
	mended := map[*Decision]Mending{}
	var m Mending // the one in hand
	find := func(listed string) *records.Change {
		d := f.Follow(listed)
		other := mended[d]
		change := cmp.Or(other.Change, changeOf(d))
		switch {
		case other.Basis != nil:
			m.dependOn(listed, other.Basis)
		case change == nil:
		case change.Removed && f.Get(listed) != d:
			return nil // a symbolic link stays, though its file goes
		default:
			was, now := change.Hashes()
			m.dependOn(listed, was, now)
		}
		return change
	}
	mayListChange := func(text []byte) bool {
		return slices.ContainsFunc(f.files, func(d *Decision) bool { return changed(d) && bytes.Contains(text, []byte(path.Base(d.Name))) })
	}

	var all []Mending
	inOrder := func(a, b *Decision) int { return records.Compare(a.Name, b.Name) }
	for _, record := range slices.SortedStableFunc(slices.Values(list), inOrder) {
		m = Mending{Record: record}
		var err error
		switch {
		case !anyChanged:
		case record.Recalled != nil:
			for _, listed := range record.Recalled.Lists {
				find(listed)
			}
			m.Change = changeOf(record.Recalled.Outcome)
		default:
			m.Change, err = m.mend(find, mayListChange, job.likely(record.Member))
		}
		mended[record] = m
		if err = cmp.Or(ctx.Err(), err); err != nil {
			return nil, err
		}
		all = append(all, m)
	}
	return all, nil
}

// mend returns the change to the record itself, if there is one.
func (m *Mending) mend(find func(string) *records.Change, mayListChange func([]byte) bool, algorithms []string) (*records.Change, error) {
	old, err := m.Record.Text()
	var record *records.Record
	if err == nil {
		record, err = records.Parse(m.Record.Name, old)
	}
	if err != nil {
		// Another package's damaged record is no business of ours.
		if old == nil || mayListChange(old) {
			m.Remark = fmt.Sprintf("warning: it may list a file that changed, but cannot be updated: %v; reinstall its package", err)
		}
		return nil, nil
	}
	var wrong []string
	m.Text, wrong, err = record.Mend(find)
	if wrong != nil {
		m.Remark = fmt.Sprintf("was wrong before thinning about %s, such as %s, and is left so", phrase.Count(len(wrong), "file"), phrase.Name(wrong[0]))
	}
	if m.Text == nil {
		return nil, err
	}
	was, _ := records.SumsOf(bytes.NewReader(old), algorithms...) // memory can be read
	now, _ := records.SumsOf(bytes.NewReader(m.Text), algorithms...)
	return &records.Change{Was: []records.Sums{was}, Now: now}, nil
}

// Note adds what became of a record to the draft. input and output are its paths.
func (d *Draft) Note(m Mending, input, output string) {
	if m.Change != nil && !slices.Contains(d.Records, output) {
		d.Records = append(d.Records, output)
	}
	if m.Remark != "" {
		d.Notices = append(d.Notices, thin.Notice{Kind: NoticeRecord, Path: input, Text: m.Remark})
	}
}

// NoticeRecord says that a record was damaged or wrong before thinning.
const NoticeRecord thin.NoticeKind = "record"
