package app

import (
	"context"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/cuthin/cuthin/internal/installed"
	"github.com/cuthin/cuthin/internal/splice"
	"github.com/cuthin/cuthin/internal/tree"
)

// rewritten returns the files whose entries in package records may be stale.
// Those that this run left alone count too: a killed run may have replaced them.
func (j *treeJob) rewritten(outcomes []fileOutcome, locate func(name string) string) installed.Files {
	var paths []string
	for i, o := range outcomes {
		if o.ours {
			paths = append(paths, locate(j.tree.Files[i].Name))
		}
	}
	return installed.Stat(paths...)
}

// mendRecords updates the records in one written folder, whose files locate finds.
func (j *treeJob) mendRecords(report *thinReport, files installed.Files, locate func(name string) string, folder string, write func(tree.File, []byte) error) {
	var records []tree.File
	var paths, shown []string
	for _, f := range j.tree.Files {
		if i := slices.IndexFunc(f.Names(), installed.IsRecord); i >= 0 {
			name := f.Names()[i]
			records, paths, shown = append(records, f), append(paths, locate(name)), append(shown, filepath.Join(folder, name))
		}
	}
	for i, m := range mendAll(files, paths) {
		if m.data != nil {
			m.err = write(records[i], m.data)
		}
		report.mended(shown[i], m)
	}
}

// mendOuterRecords deals with the records above a file or folder that was thinned in place.
func (t Thin) mendOuterRecords(c *Console, report *thinReport, thinned string, files installed.Files) {
	if len(files) == 0 {
		return
	}
	paths := installed.Around(filepath.Dir(realPath(thinned)))
	var stale []string
	for i, m := range mendAll(files, paths) {
		switch {
		case m.data == nil && m.err == nil:
		case !t.OuterRecords:
			stale = append(stale, paths[i])
		default:
			var old os.FileInfo
			if m.err == nil {
				old, m.err = os.Lstat(paths[i])
			}
			if m.err == nil {
				m.err = replaceRecord(paths[i:i+1], old, m.data)
			}
			report.mended(paths[i], m)
		}
	}
	if len(stale) > 0 {
		more := ""
		if len(stale) > 3 {
			stale, more = stale[:3], " and "+countOf(len(stale)-3, "other")
		}
		c.Notice("note: nothing outside %s was written, so the old hashes remain in %s%s; run this again with --outer-records to update them",
			t.Path, strings.Join(stale, ", "), more)
	}
}

// A mendedRecord is a record's new contents; nil if it needs none.
type mendedRecord struct {
	data []byte
	err  error
}

func mendAll(files installed.Files, records []string) []mendedRecord {
	if len(files) == 0 {
		return nil
	}
	all := make([]mendedRecord, len(records))
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, path := range records {
		group.Go(func() error {
			all[i].data, all[i].err = files.Mend(path)
			return nil
		})
	}
	group.Wait()
	return all
}

func (r *thinReport) mended(path string, m mendedRecord) {
	if r.fail(path, m.err); m.err == nil && m.data != nil {
		r.Records = append(r.Records, path)
	}
}

func replaceRecord(paths []string, old os.FileInfo, data []byte) error {
	dst := splice.File{Path: paths[0], Aliases: paths[1:], Mode: old.Mode(), Owner: old, Attributes: paths[0], Sync: true}
	return dst.WritePlan(context.Background(), splice.OfBytes(data))
}
