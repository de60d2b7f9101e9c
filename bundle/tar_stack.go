package bundle

import (
	"context"
	"errors"
	"io"
	"slices"

	"github.com/cuthin/cuthin/internal/pack"
	"github.com/cuthin/cuthin/internal/pack/formats"
	"github.com/cuthin/cuthin/internal/pack/restack"
	"github.com/cuthin/cuthin/internal/pack/tar"
	"github.com/cuthin/cuthin/thin"
)

// thinStack thins the archives of one file system. attempt must rewrite each in order, and may be called again.
func (j *streamJob) thinStack(stack formats.Stack, compressions []tar.Compression, attempt func(*restack.Stack) error) error {
	s := &restack.Stack{
		Path: stack.Path, Layers: stack.Layers, Layered: stack.Image != nil, Compressions: compressions, Packer: &j.packer, Meter: j.meter,
		Engine: restack.Engine{Reading: j.reading, Excludes: j.exclusions.Match, Decide: j.decide},
	}
	report, err := s.Run(func() error { return attempt(s) })
	if faults, ok := errors.AsType[restack.Faults](err); ok {
		last := len(faults) - 1
		for _, fault := range faults[:last] {
			j.tellFaults([]outcome{{err: fault}})
		}
		return orExclude(faults[last])
	}
	if err == nil {
		j.takeFiles(report.Files)
		j.takeRecords(report.Records)
	}
	return err
}

// orExclude says that leaving a member alone is a way round its fault, unless another option is.
func orExclude(err error) error {
	if errors.As(err, new(*thin.OptionError)) {
		return err
	}
	return &thin.OptionError{Option: "Exclude", Err: err}
}

// decide plans a member of a stream, and checks each variant.
func (j *streamJob) decide(ctx context.Context, m pack.Member, head []byte, contents io.ReaderAt) *restack.Decision {
	it := &item{Member: m, contents: contents, outcome: &outcome{unopened: pack.UnopenedMember(m.Name, head)}}
	if contents != nil {
		j.scan(it)
	}
	if it.input != nil {
		j.plan(ctx, it)
		j.measureBefore(it)
	}
	it.forgiveData()
	// A later layer may yet hide the member, and then its loss does not count.
	if errors.As(it.err, new(*thin.LostError)) {
		it.lost, it.err = it.err, nil
		return &restack.Decision{Detail: it.outcome}
	}
	var versions []restack.Version
	for i, plan := range it.plans {
		f := it.files[i]
		versions = append(versions, restack.Version{Changed: f.Changed, Removed: f.Removed, Size: f.Size, Contents: plan})
		if !plan.Changed() {
			continue
		}
		if err := plan.Verify(plan, plan.Size()); err != nil {
			it.fail(err)
			return &restack.Decision{Fault: it.err}
		}
	}
	if it.err == nil && it.files == nil && it.notices == nil && it.unopened == "" {
		return nil
	}
	return &restack.Decision{Versions: versions, Fault: it.err, Detail: it.outcome}
}

func (j *streamJob) takeFiles(files []*restack.File) {
	for _, f := range files {
		o := *f.Detail.(*outcome)
		for i, v := range f.Versions {
			o.files[i].Size, o.files[i].Changed, o.files[i].Removed = v.Size, v.Changed, v.Removed
		}
		j.members, j.outcomes = append(j.members, f.Member), append(j.outcomes, o)
		if !f.Hidden {
			j.running = append(j.running, o)
		}
	}
}

func (j *streamJob) takeRecords(records []restack.Record) {
	for _, r := range records {
		for i, o := range j.outputs {
			path := o.path + r.Path[len(j.path):]
			if r.Updated[i] && !slices.Contains(j.records, path) {
				j.records = append(j.records, path)
			}
		}
		if r.Fault != nil {
			j.Observer.say(r.Path, "warning: it lists a file that changed, but cannot be updated: %v; reinstall its package", r.Fault)
		}
	}
}
