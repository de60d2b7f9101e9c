package bundle

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/device/scan"
	"github.com/cuthin/cuthin/internal/device/serve"
	"github.com/cuthin/cuthin/internal/pack"
	"github.com/cuthin/cuthin/internal/pack/formats"
	"github.com/cuthin/cuthin/internal/phrase"
	"github.com/cuthin/cuthin/thin"
)

// A job is one input being thinned, whatever its format. A member is open only
// while a worker has it in hand, so a pass that needs it again scans it again.
type job struct {
	Options
	path    string
	outputs []output
	members []pack.Member
	reading pack.Pass

	exclusions pack.Exclusions
}

func newJob(path string, opts Options) (*job, error) {
	exclusions, err := pack.ParseExclusions(opts.Exclude)
	if err != nil {
		return nil, &UsageError{err}
	}
	return &job{Options: opts, path: path, exclusions: exclusions, reading: pack.Pass{Wants: formats.MayHoldCode}}, nil
}

// An item is a member in a worker's hands.
type item struct {
	pack.Member
	index    int
	contents io.ReaderAt // nil if the member was not read
	input    *thin.Input // nil unless it has device code, once had, or may be stripped
	// plans has one plan for each output, or none if the member stays as it is.
	// A sink first looks whether the output's element of files says Removed.
	plans []*thin.Plan
	*outcome
}

// An outcome is what became, or would become, of one member.
type outcome struct {
	codes   []fatbin.Entry // the kinds and architectures that it has
	served  []fatbin.Arch  // the job's GPUs that any of them runs on
	reach   serve.Reach    // before this job, and only in an image that was thinned
	files   []File         // one for each plan
	notices []thin.Notice
	// needless says, for each output, whether this is a loose file that none of its GPUs can run.
	needless []bool
	// unopened is set if the member is a package itself. See [pack.UnopenedMember].
	unopened string
	// unthinned tells of its device code outside fatbins.
	unthinned []thin.Notice
	// lost is set in place of err for a member of a stream that lost kernels for one of the job's GPUs.
	lost error
	// err is the member's own fault. It need not end the job.
	err error
}

// A sink puts a member where it belongs in each output. Its error ends the job.
type sink func(context.Context, *item) error

// scanAll scans each member and hands it to a sink. The outcomes are good even
// with an error, for the members that were reached.
func (j *job) scanAll(ctx context.Context, stage string, put sink) ([]outcome, error) {
	reading := j.reading
	if j.Observer.Progress != nil && stage != "" {
		reading.Progress = func(done, total int64) { j.Observer.Progress(stage, done, total) }
	}
	for i, m := range j.members {
		j.members[i].Spared = j.exclusions.Match(m.Name) || m.Spared
	}
	outcomes := make([]outcome, len(j.members))
	return outcomes, reading.Each(ctx, j.members, func(ctx context.Context, i int, contents io.ReaderAt, err error) error {
		it := &item{Member: j.members[i], index: i, contents: contents, outcome: &outcomes[i]}
		switch {
		case err != nil && it.Info != nil:
			it.err = err // it names the file already
		case err != nil:
			it.fail(err)
		case !it.Spared:
			j.scan(it)
		}
		return put(ctx, it)
	})
}

// planAll is scanAll with each member planned too. With no sink, it is a dry run.
func (j *job) planAll(ctx context.Context, stage string, put sink) ([]outcome, error) {
	return j.scanAll(ctx, stage, func(ctx context.Context, it *item) error {
		if it.input != nil {
			j.plan(ctx, it)
		}
		if err := ctx.Err(); err != nil || put == nil {
			return err
		}
		return put(ctx, it)
	})
}

// fail records the member's fault. It then stays as it is.
func (it *item) fail(err error) {
	it.err = fmt.Errorf("%s: %w", phrase.Name(it.Path), err)
	it.plans, it.files, it.notices = nil, nil, nil
}

var namedAsLibrary = regexp.MustCompile(`(?i)\.(so(\.\d+)*|dll|pyd|exe|fatbin)$`)

// forgiveData clears the fault of a member that may start like a binary by chance. Copying it is always safe.
func (it *item) forgiveData() {
	if it.err != nil && it.contents != nil && it.input == nil && !namedAsLibrary.MatchString(it.Name) {
		it.note("copied as it is, since it could not be read as a binary (%v)", errors.Unwrap(it.err))
		it.err = nil
	}
}

func (j *job) scan(it *item) {
	head := scan.Head(it.contents)
	it.unopened = pack.UnopenedMember(it.Name, head)
	if it.contents == nil {
		return
	}
	input, err := thin.Open(it.contents, it.Size)
	if err != nil {
		it.fail(err)
		return
	}
	it.unthinned = input.Unthinned()
	// A file that an earlier run emptied is planned too, for the plan's notice.
	if input.HasDeviceCode() || input.Emptied() || j.Thin.Strip && scan.IsELF(head) {
		it.input, it.codes = input, input.Codes()
		it.served = slices.DeleteFunc(j.Thin.Targets.GPUs(), func(gpu fatbin.Arch) bool { return !input.Serves(gpu) })
	}
}

func (j *job) plan(ctx context.Context, it *item) {
	loose := it.Name != "" && scan.IsLoose(it.Name, scan.Head(it.contents))
	for _, o := range j.outputs {
		opts := j.Thin
		opts.Targets = o.targetsFor(it.codes)
		if opts.AllowUnserved && opts.Keep == nil {
			if err := it.input.CheckLost(opts.Targets); err != nil {
				it.fail(err)
				return
			}
		}
		plan, err := it.input.Plan(ctx, opts)
		if err != nil {
			it.fail(err)
			return
		}
		it.plans = append(it.plans, plan)
		file := File{Input: it.Path, Output: o.path, GPUs: o.targets.GPUs(), InputSize: it.Size, Size: plan.Size(), Changed: plan.Changed()}
		if loose {
			it.needless = append(it.needless, needless(it.codes, opts))
		}
		if loose && j.Loose && needless(it.codes, opts) {
			file.Size, file.Changed, file.Removed = 0, true, true
		}
		it.files = append(it.files, file)
		it.notices = append(it.notices, plan.Advice()...)
		if opts.AllowUnserved && len(it.codes) > 0 && plan.Changed() && !slices.ContainsFunc(o.targets.GPUs(), it.input.Serves) {
			text := fmt.Sprintf("emptied for %v: it has code only for %s", o.targets, phrase.List(it.codes))
			it.notices = append(it.notices, thin.Notice{Kind: thin.NoticeEmptied, Text: text})
		}
	}
	// A package has many files with no device code and nothing to strip.
	if j.Thin.AllowUnserved && j.Thin.Strip && len(it.codes) == 0 && !it.changed() && !it.input.Emptied() {
		it.plans, it.files, it.notices = nil, nil, nil
	}
}

func (o *outcome) note(format string, args ...any) {
	o.notices = append(o.notices, thin.Notice{Text: fmt.Sprintf(format, args...)})
}

func (o *outcome) changed() bool {
	return slices.ContainsFunc(o.files, func(f File) bool { return f.Changed })
}

// checkServed refuses a package that has device code, but none for one of the
// GPUs. It reports whether there is any device code.
func (j *job) checkServed(outcomes []outcome) (hasCode bool, err error) {
	unserved := j.Thin.Targets.GPUs()
	var codes []fatbin.Entry
	for _, o := range outcomes {
		codes = append(codes, o.codes...)
		hasCode = hasCode || len(o.codes)+len(o.unthinned) > 0
		unserved = slices.DeleteFunc(unserved, func(gpu fatbin.Arch) bool { return slices.Contains(o.served, gpu) })
	}
	if len(codes) == 0 || len(unserved) == 0 || j.Thin.Targets.IsAll() {
		return hasCode, nil
	}
	slices.SortFunc(codes, fatbin.Entry.CompareCode)
	return true, fmt.Errorf("%s: %w", j.path, &thin.UnservedError{GPUs: unserved, Has: slices.Compact(phrase.Strings(codes))})
}

// totals returns the size of each output, as the sum of its members.
func (j *job) totals(outcomes []outcome) []File {
	totals := make([]File, len(j.outputs))
	for i, o := range j.outputs {
		totals[i] = File{Input: j.path, Output: o.path, GPUs: o.targets.GPUs()}
		for k, m := range j.members {
			totals[i].InputSize += m.Size
			totals[i].Size += outcomes[k].sizeIn(i, m)
			totals[i].Changed = totals[i].Changed || outcomes[k].files != nil && outcomes[k].files[i].Changed
		}
	}
	return totals
}

// sizeIn returns the size of the member m in the output at position i.
func (o *outcome) sizeIn(i int, m pack.Member) int64 {
	if o.files == nil {
		return m.Size
	}
	return o.files[i].Size
}

var nvidiaLibrary = regexp.MustCompile(`(?i)^(lib)?(cublas|cudnn|cufft|curand|cusolver|cusparse|cutensor|cudss|cudadevrt|npp[a-z]*|nvjpeg|nvinfer|nvblas)`)

// tell passes on the members' notices, each once, in the package's order.
func (j *job) tell(outcomes []outcome) {
	changedNVIDIAs := false
	for i, o := range outcomes {
		notices := slices.Concat(o.notices, o.unthinned)
		for k, notice := range notices {
			if slices.Index(notices, notice) == k {
				notice.Path = j.members[i].Path
				j.Observer.notify(notice)
			}
		}
		changedNVIDIAs = changedNVIDIAs || o.changed() && nvidiaLibrary.MatchString(filepath.Base(j.members[i].Path))
	}
	j.tellLoose(outcomes)
	j.tellUnopened(outcomes)
	// A slip in a pattern changes files that were to stay.
	for _, pattern := range j.exclusions.Unmatched() {
		j.Observer.say("", "warning: no file matches %q, so it excludes nothing", pattern)
	}
	if changedNVIDIAs {
		j.Observer.say("", "note: NVIDIA's licence allows redistributing its libraries only unmodified; keep thinned copies of them for your own use")
	}
}

// besideUnread qualifies a statement about a package of which some files were not read.
func (j *job) besideUnread(outcomes []outcome) string {
	switch {
	case slices.ContainsFunc(outcomes, func(o outcome) bool { return o.unopened != "" || o.err != nil }):
		return " outside the files that were not read"
	case len(j.exclusions.Unmatched()) < len(j.exclusions):
		return " outside the excluded files"
	}
	return ""
}

// tellUnopened names the packages within this one. Past a few of a kind, it counts them.
func (j *job) tellUnopened(outcomes []outcome) {
	const named = 5
	seen := map[string]int{}
	for i, o := range outcomes {
		seen[o.unopened]++
		if o.unopened != "" && seen[o.unopened] <= named {
			j.Observer.say(j.members[i].Path, "left as it is, since it is %s", o.unopened)
		}
	}
	for _, advice := range slices.Sorted(maps.Keys(seen)) {
		if advice != "" && seen[advice] > named {
			j.Observer.say(j.path, "%s left so too: each is %s", phrase.Count(seen[advice]-named, "more file"), advice)
		}
	}
}

func (o Observer) notify(notice thin.Notice) {
	if o.Notice != nil {
		o.Notice(notice)
	}
}

func (o Observer) say(path, format string, args ...any) {
	o.notify(thin.Notice{Path: path, Text: fmt.Sprintf(format, args...)})
}
