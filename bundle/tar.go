package bundle

import (
	"context"
	"os"
	"slices"

	"github.com/cuthin/cuthin/internal/pack"
	"github.com/cuthin/cuthin/internal/pack/formats"
	"github.com/cuthin/cuthin/internal/pack/restack"
	"github.com/cuthin/cuthin/internal/pack/tar"
	"github.com/cuthin/cuthin/internal/safefile"
)

// A streamJob thins a package whose members come once, in order. The job's
// members are only those that there is something to say of. Any member's fault
// ends it, with nothing written.
type streamJob struct {
	*job
	stream   *formats.Stream
	outcomes []outcome
	// running has the outcomes of the members that no later one hides.
	running []outcome
	// records has the paths of those that were updated, within each output.
	records []string
	packer  tar.Packer
	meter   *pack.Meter
}

func thinStream(ctx context.Context, base *job, stream *formats.Stream) (*Result, error) {
	if base.ImportLibrary != "" {
		return nil, usagef("an import library goes with one DLL, not with an archive or an image")
	}
	j := &streamJob{job: base, stream: stream}
	j.Thin.AllowUnserved = true // one member may be meant for other GPUs
	if stream.Images != nil {
		return thinImages(ctx, j)
	}
	return j.thinArchive(ctx)
}

// startMeter starts the progress report. The caller must finish it.
func (j *streamJob) startMeter() {
	var report func(done, total int64)
	if j.Observer.Progress != nil {
		report = func(done, total int64) { j.Observer.Progress("thinning", done, total) }
	}
	j.meter = pack.NewMeter(report, j.stream.StoredSize())
}

// checkRunning refuses a package that would be left with nothing for a GPU, or in which a GPU lost kernels.
func (j *streamJob) checkRunning() error {
	for _, o := range j.running {
		if o.lost != nil {
			return o.lost
		}
	}
	hasCode, err := j.checkServed(j.running)
	if !hasCode && !slices.ContainsFunc(j.outcomes, func(o outcome) bool { return o.changed() }) {
		j.Observer.say(j.path, "no device code was found here%s, so nothing changes", j.besideUnread(j.outcomes))
	}
	return err
}

// result passes on the notices, and lists what became of the members.
func (j *streamJob) result() *Result {
	result := j.newResult()
	result.Records = append(result.Records, j.records...)
	j.listMembers(result, j.outcomes)
	return result
}

func (j *streamJob) thinArchive(ctx context.Context) (*Result, error) {
	input, info, err := safefile.Open(j.path)
	if err != nil {
		return nil, err
	}
	defer input.Close()
	if err := j.chooseArchives(); err != nil {
		return nil, err
	}
	var compressions []tar.Compression
	for _, o := range j.outputs {
		compressions = append(compressions, compressionFor(o.path, j.path))
	}
	j.startMeter()
	defer j.meter.Finish()
	var last *restack.Rewrite
	defer func() { last.Close() }()
	err = j.thinStack(j.stream.Stacks[0], compressions, func(stack *restack.Stack) (err error) {
		last.Close()
		last, err = stack.Rewrite(ctx, 0)
		return err
	})
	j.meter.Finish()
	if err == nil {
		err = j.checkRunning()
	}
	if err != nil {
		return nil, err
	}

	totals := j.totals(j.outcomes)
	for i, packed := range last.Packed {
		total := &totals[i]
		total.InputSize, total.Size, total.Changed = info.Size(), info.Size(), packed != nil
		if packed != nil {
			total.Size = packed.Stored.Size()
		}
		if err := j.checkBudget(total.Output, total.Size, func() []part { return j.binaries(i) }); err != nil {
			return nil, err
		}
	}
	result := j.result()
	result.Folders = totals
	for i := 0; i < len(j.outputs) && !j.DryRun && err == nil; i++ {
		err = j.writeArchive(ctx, i, input, info, fillWith(ctx, last.Packed[i]), nil)
	}
	return result, err
}

// compressionFor returns the compression that an output's name asks for, or "" for the input's own.
func compressionFor(output, input string) tar.Compression {
	if tar.CompressionNamed(output) == tar.CompressionNamed(input) {
		return ""
	}
	return tar.CompressionNamed(output)
}

// binaries returns the members of the output at position i that have device code, at their full sizes.
func (j *streamJob) binaries(i int) (parts []part) {
	for k, m := range j.members {
		parts = append(parts, part{m.Name, j.outcomes[k].sizeIn(i, m)})
	}
	return parts
}

// fillWith returns what writes a packed archive, or nil if there is none.
func fillWith(ctx context.Context, packed *tar.Packed) func(*os.File) error {
	if packed == nil {
		return nil
	}
	return func(tmp *os.File) error {
		_, err := packed.Stored.Stream(ctx, tmp)
		return err
	}
}
