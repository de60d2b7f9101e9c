package dir

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cuthin/cuthin/internal/pack"
	"github.com/cuthin/cuthin/internal/pack/records"
	"github.com/cuthin/cuthin/internal/phrase"
	"github.com/cuthin/cuthin/internal/safefile"
	"github.com/cuthin/cuthin/thin"
)

// The name of a member outside what is thinned starts with this, and goes on as a path from the top of that.
const outerPrefix = "./"

func isOuter(m *pack.Member) bool { return strings.HasPrefix(m.Name, outerPrefix) }

// around returns the records of the packages that are installed above a folder, and the symbolic
// links there, through which those may list its files. With itself, it looks in that folder too.
func around(top string, itself bool) (members []*pack.Member) {
	add := func(folder, name string, entries []fs.DirEntry, wanted func(*pack.Member) bool) {
		for _, e := range entries {
			if info, err := e.Info(); err == nil {
				m := memberAt(filepath.Join(folder, e.Name()), name+e.Name(), info)
				if m.Err == nil && wanted(m) {
					members = append(members, m)
				}
			}
		}
	}
	for folder, name := top, outerPrefix; ; folder, name = filepath.Dir(folder), name+"../" {
		if folder != top || itself {
			entries, _ := os.ReadDir(folder) // what cannot be read cannot be updated
			for _, holder := range recordFolders(entries, strings.TrimPrefix(top, folder)) {
				inside, _ := os.ReadDir(filepath.Join(folder, holder))
				add(filepath.Join(folder, holder), name+holder+"/", inside, (*pack.Member).IsRecord)
			}
			links := slices.DeleteFunc(entries, func(e fs.DirEntry) bool { return e.Type() != fs.ModeSymlink })
			add(folder, name, links, func(*pack.Member) bool { return true })
		}
		if folder == filepath.Dir(folder) {
			return members
		}
	}
}

// recordFolders returns where, in a folder with some entries, there may be records of what lies at a path below it.
func recordFolders(entries []fs.DirEntry, below string) (folders []string) {
	first, _, _ := strings.Cut(strings.TrimPrefix(filepath.ToSlash(below), "/"), "/")
	for _, e := range entries {
		switch name := e.Name(); {
		case name == condaFolder || name == "info" || strings.HasSuffix(name, ".dist-info"):
			folders = append(folders, name)
		case name == "var" && slices.Contains([]string{"usr", "opt", "lib", "lib64", "bin", "sbin"}, first):
			folders = append(folders, "var/lib/dpkg/info", "var/lib/dpkg/status.d")
		}
	}
	return folders
}

// concerned returns those of the outer members that are no records, or that name a file which changed.
// A machine has thousands of records, and the rest need no parsing.
func (p *inPlace) concerned(outer []*pack.Member) []*pack.Member {
	names := map[string]bool{}
	for _, m := range p.members {
		if p.changes[p.decisionOf(m)] != nil {
			names[lastWord(m.Name)] = true
		}
	}
	return slices.DeleteFunc(outer, func(m *pack.Member) bool {
		if !m.IsRecord() || len(names) == 0 {
			return m.IsRecord()
		}
		text, _ := m.Text() // what cannot be read cannot be updated
		for word := range bytes.FieldsFuncSeq(text, isSeparator) {
			if names[string(word)] {
				p.decisions[m.Name] = &pack.Decision{Member: m}
				return false
			}
		}
		return true
	})
}

// isSeparator reports whether r may stand beside a file's name in a record.
func isSeparator(r rune) bool { return strings.ContainsRune("/\\,\" \r\n", r) }

func lastWord(name string) string { return name[strings.LastIndexFunc(name, isSeparator)+1:] }

// NoticeOuterRecords says that records above the input are stale, which [pack.Job.OuterRecords] would mend.
const NoticeOuterRecords thin.NoticeKind = "outer-records"

func noteBehind(d *pack.Draft, paths []string) {
	const shown = 3
	if paths == nil {
		return
	}
	text := fmt.Sprintf("note: nothing outside %s was written, so the old hashes remain in %s", d.Path, phrase.Name(strings.Join(paths[:min(len(paths), shown)], ", ")))
	if len(paths) > shown {
		text += " and " + phrase.Count(len(paths)-shown, "other")
	}
	d.Notices = append(d.Notices, thin.Notice{Kind: NoticeOuterRecords, Text: text})
}

// While a record is left behind, the user's cache holds the sums that each file had before it was thinned.
// That is how a later run can tell that the record was right.

func memoryOf(m *pack.Member) (string, error) {
	cache, err := os.UserCacheDir()
	return filepath.Join(cache, "cuthin", "thinned", fmt.Sprintf("%x", sha256.Sum256([]byte(safefile.RealPath(m.Path))))), err
}

// rememberChanges keeps the changes if a record is left behind, and else forgets those of earlier runs.
func (p *inPlace) rememberChanges() (all error) {
	for d, change := range p.changes {
		place, err := memoryOf(d.Member)
		switch {
		case change == nil || change.Removed:
		case !p.isBehind && err == nil:
			os.Remove(place) // there is seldom one
		case p.isBehind && err == nil:
			text, _ := json.Marshal(change) // it holds only numbers and bytes
			all = cmp.Or(all, safefile.WriteFile(place, text, 0o600))
		case p.isBehind:
			all = err
		}
	}
	return all
}

// withEarlier returns the change to a file, together with those of earlier runs that left a record behind.
func withEarlier(ctx context.Context, job *pack.Job, d *pack.Decision) *records.Change {
	change := d.Change(0)
	place, _ := memoryOf(d.Member) // then there is none
	text, err := os.ReadFile(place)
	var earlier records.Change
	if err != nil || json.Unmarshal(text, &earlier) != nil {
		return change
	}
	contents, err := d.Start(ctx)
	if err != nil {
		return change
	}
	defer contents.Close()
	now, err := records.SumsOf(contents, records.Likely(d.Path, job.Algorithms)...)
	switch {
	case err != nil || !bytes.Equal(now.Digests["sha256"], earlier.Now.Digests["sha256"]):
		return change
	case change == nil:
		return &records.Change{Was: earlier.Was, Now: now}
	}
	change.Was = slices.Concat(change.Was, earlier.Was)
	return change
}
