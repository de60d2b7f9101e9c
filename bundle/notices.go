package bundle

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/cuthin/cuthin/internal/pack"
	"github.com/cuthin/cuthin/internal/pack/dir"
	"github.com/cuthin/cuthin/internal/phrase"
	"github.com/cuthin/cuthin/thin"
)

const (
	// NoticeLoose says that [Options.Loose] would save Size bytes.
	NoticeLoose thin.NoticeKind = "loose"
	// NoticeOuterRecords says that records above the input are stale, which [Options.OuterRecords] would mend.
	NoticeOuterRecords = dir.NoticeOuterRecords
)

// An Observer follows work as it goes. Either function may be nil, and Notice
// may be called from several goroutines.
type Observer struct {
	Notice func(thin.Notice)
	// Progress is called for each stage of a long job: first with done at 0, and
	// last, however the stage ends, with done equal to total.
	Progress func(stage string, done, total int64)
}

func (o Observer) notify(notices ...thin.Notice) {
	for i := 0; i < len(notices) && o.Notice != nil; i++ {
		o.Notice(notices[i])
	}
}

func (o Observer) say(path, format string, args ...any) {
	o.notify(thin.Notice{Path: path, Text: fmt.Sprintf(format, args...)})
}

// stage returns what follows one stage, or nil.
func (o Observer) stage(name string) func(done, total int64) {
	if o.Progress == nil {
		return nil
	}
	return func(done, total int64) { o.Progress(name, done, total) }
}

// tell passes on the notices, each once: the files' in the package's order, and then those about the whole.
func (r *run) tell() {
	observer := r.opts.Observer
	told := map[thin.Notice]bool{}
	once := func(notice thin.Notice) {
		if !told[notice] {
			told[notice] = true
			observer.notify(notice)
		}
	}
	if !r.hasCode() && !r.drafts[0].Changed && !r.in.Format.Single && !r.opts.Thin.Strip {
		observer.say(r.in.Path, "no device code was found here%s, so no file changes", r.besideUnread())
	}
	changedNVIDIAs := false
	for _, f := range r.drafts[0].Files {
		for _, notice := range f.Decision.Notices {
			// A package mostly holds other people's libraries, whose debug files nobody has.
			if notice.Kind == thin.NoticeDebugFile && !r.in.Format.Single {
				notice.Minor = true
			}
			if notice.Kind != thin.NoticeZeros {
				notice.Path = f.Input
				once(notice)
			}
		}
		changedNVIDIAs = changedNVIDIAs || f.Decision.Changes() && pack.IsNVIDIAs(f.Decision.Name)
	}
	r.tellUnopened()
	for _, d := range r.drafts {
		r.tellLoose(d)
		for _, notice := range slices.Concat(zerosNotices(d), d.Notices) {
			once(notice)
		}
	}
	// A slip in a pattern changes files that were to stay.
	for _, pattern := range r.job.Exclusions.Unmatched() {
		observer.say("", "warning: no file matches %q, so it excludes nothing", pattern)
	}
	if changedNVIDIAs {
		observer.say("", "note: NVIDIA's licence allows redistributing its libraries only unmodified; keep thinned copies of them for your own use, "+
			"or exclude them with the pattern @nvidia")
	}
}

// zerosNotices returns the notices of freed space that stays, each with the path of the output that holds it.
func zerosNotices(d *pack.Draft) (notices []thin.Notice) {
	for _, f := range d.Files {
		for _, notice := range f.Notices {
			if notice.Kind == thin.NoticeZeros {
				notice.Path = cmp.Or(f.Output, f.Input)
				notices = append(notices, notice)
			}
		}
	}
	return notices
}

func (r *run) hasCode() bool {
	return slices.ContainsFunc(r.drafts[0].Files, func(f pack.DraftFile) bool { return f.Decision.HasCode || f.Decision.Changes() })
}

// besideUnread qualifies a statement about a package of which some files were not read.
func (r *run) besideUnread() string {
	// A file with no code has a notice only if it could not be read.
	isUnread := func(f pack.DraftFile) bool {
		return f.Decision.Unopened != "" || f.Decision.Fault != nil || f.Decision.Versions == nil && f.Decision.Notices != nil
	}
	switch {
	case slices.ContainsFunc(r.drafts[0].Files, isUnread) || len(r.drafts[0].Failed) > 0:
		return " outside the files that were not read"
	case len(r.job.Exclusions.Unmatched()) < len(r.job.Exclusions):
		return " outside the excluded files"
	}
	return ""
}

// tellUnopened names the packages within this one.
func (r *run) tellUnopened() {
	for _, f := range r.drafts[0].Files {
		if advice := f.Decision.Unopened; advice != "" {
			r.opts.Observer.say(f.Input, "left as it is, since it is %s", advice)
		}
	}
}

// tellLoose says what removing a draft's needless loose files would save.
func (r *run) tellLoose(d *pack.Draft) {
	count, size := 0, int64(0)
	for _, f := range d.Files {
		if f.Needless {
			count++
			size += f.Size
		}
	}
	if count > 0 {
		text := fmt.Sprintf("%s of cubin or PTX cannot run on %s", phrase.Count(count, "loose file"), phrase.And(d.Targets.GPUs()))
		r.opts.Observer.notify(thin.Notice{Kind: NoticeLoose, Path: r.in.Path, Text: text, Size: size})
	}
}

func (r *run) tellFaults(faults []error) {
	for _, fault := range faults {
		r.opts.Observer.notify(thin.Notice{Kind: thin.NoticeFailure, Text: fault.Error()})
	}
}
