package records

import (
	"bytes"
	"slices"
	"strconv"
)

// A Change is what became of a file that a record may list.
type Change struct {
	// Was holds the file's sums before this run, and before earlier ones that left a record behind.
	Was     []Sums
	Now     Sums
	Removed bool
}

// Describes reports whether all that the entry says is true of a file with these sums.
func (e Entry) Describes(file Sums) bool {
	digest, taken := file.Digests[e.Algorithm]
	return (e.Size < 0 || e.Size == file.Size) && (e.Algorithm == "" || taken && bytes.Equal(e.Digest, digest))
}

// Needs returns a [NeedError] if the entry has a hash that could have been taken of the file, and was not.
func (e Entry) Needs(file Sums) error {
	if Algorithms[e.Algorithm] != nil && file.Digests[e.Algorithm] == nil {
		return &NeedError{e.Algorithm}
	}
	return nil
}

// Mend returns the record's text after some changes, or nil if that stays as it is. find is given what [Record.Locate] returns.
//
// An entry that was right is brought up to date. One that was wrong before stays, so that it
// still shows that the file is not the one that was installed. wrong has the paths of those.
func (r *Record) Mend(find func(path string) *Change) (text []byte, wrong []string, err error) {
	var edits []edit
	for _, e := range r.Entries {
		change := find(r.Locate(e))
		switch {
		case change == nil:
		case change.Removed:
			edits = append(edits, edit{span: e.whole, inList: e.inList})
		case e.Needs(change.Now) != nil:
			return nil, nil, e.Needs(change.Now)
		case e.Describes(change.Now):
		case slices.ContainsFunc(change.Was, e.Describes):
			if e.Algorithm != "" {
				edits = append(edits, edit{span: e.digest, with: r.encode(change.Now.Digests[e.Algorithm])})
			}
			if e.Size >= 0 {
				edits = append(edits, edit{span: e.size, with: strconv.FormatInt(change.Now.Size, 10)})
			}
		default:
			wrong = append(wrong, e.Path)
		}
	}
	if edits == nil {
		return nil, wrong, nil
	}
	return r.edited(edits), wrong, nil
}

// An edit replaces a span. One that takes an element out of a list takes a comma with it.
type edit struct {
	span
	with   string
	inList bool
}

func (r *Record) edited(edits []edit) []byte {
	const blanks = " \t\r\n"
	slices.SortFunc(edits, func(a, b edit) int { return a.start - b.start })
	text := make([]byte, 0, len(r.text))
	at := 0
	for _, e := range edits {
		text = append(text, r.text[min(at, e.start):e.start]...)
		text = append(text, e.with...)
		at = max(at, e.end)
		if !e.inList {
			continue
		}
		if after, more := bytes.CutPrefix(bytes.TrimLeft(r.text[at:], blanks), []byte(",")); more {
			at = len(r.text) - len(bytes.TrimLeft(after, blanks))
		} else {
			text = bytes.TrimSuffix(bytes.TrimRight(text, blanks), []byte(","))
		}
	}
	return append(text, r.text[at:]...)
}

// Frame returns the record's text without the sums of its entries, and without the entries that are gone.
// Records that differ in nothing else have the same frame.
func (r *Record) Frame(gone func(Entry) bool) []byte {
	var edits []edit
	for _, e := range r.Entries {
		if gone(e) {
			edits = append(edits, edit{span: e.whole, inList: e.inList})
		} else {
			edits = append(edits, edit{span: e.digest}, edit{span: e.size})
		}
	}
	return r.edited(edits)
}
