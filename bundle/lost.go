package bundle

import (
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/device/scan"
	"github.com/cuthin/cuthin/internal/device/serve"
	"github.com/cuthin/cuthin/internal/device/stamp"
	"github.com/cuthin/cuthin/internal/pack"
	"github.com/cuthin/cuthin/internal/pack/formats"
	"github.com/cuthin/cuthin/internal/phrase"
	"github.com/cuthin/cuthin/thin"
)

// checkStampsFirst refuses a folder in which a GPU lost kernels, before anything
// is written. Of a file with no stamp, it reads only the headers.
func (j *folderJob) checkStampsFirst(ctx context.Context) error {
	refusals := make([]error, len(j.members))
	err := pack.Pass{}.Each(ctx, j.members, func(_ context.Context, i int, contents io.ReaderAt, _ error) error {
		m := j.members[i]
		if contents == nil || j.exclusions.Match(m.Name) || !scan.IsStamped(contents, m.Size) {
			return nil
		}
		input, err := thin.Open(contents, m.Size)
		if err != nil {
			return nil // planning reports it
		}
		for _, o := range j.outputs {
			if err := input.CheckLost(o.targets); err != nil {
				refusals[i] = fmt.Errorf("%s: %w", phrase.Name(m.Path), err)
			}
		}
		return nil
	})
	for _, refusal := range refusals {
		if refusal != nil {
			return refusal
		}
	}
	return err
}

// measureBefore records what [imageJob.checkLabel] needs to know of a member.
func (j *streamJob) measureBefore(it *item) {
	isLabelled := func(s formats.Stack) bool { return s.Label().GPUs != nil }
	if !slices.ContainsFunc(j.stream.Stacks, isLabelled) {
		return
	}
	found, err := scan.Open(it.contents, it.Size)
	if err != nil {
		it.fail(err)
		return
	}
	it.reach = serve.Of(found)
}

// checkLabel refuses an image that, by its annotation, lost kernels for a GPU.
// It reports whether the image is one whose stamps do not tell all.
func (j *imageJob) checkLabel(stack formats.Stack, outcomes []outcome) (beforeStamps bool, err error) {
	var all serve.Reach
	for _, o := range outcomes {
		all.Add(o.reach)
	}
	label := stack.Label()
	for _, o := range j.outputs {
		lost := label.Presumed(all).And(stamp.SetOf(o.targets.GPUs()...))
		if !lost.Empty() && !o.targets.IsAll() {
			return false, fmt.Errorf("%s: %w", stack.Path, &thin.LostError{GPUs: lost.GPUs(), Why: label.History()})
		}
	}
	return label.Decides(all), nil
}

// labelGPUs returns the GPUs that an output's annotation names. Keeping all that is left brings back no GPU.
func (j *imageJob) labelGPUs(o output) []fatbin.Arch {
	earlier := j.originals[0].ThinnedFor
	if o.targets.IsAll() && earlier != nil {
		return earlier
	}
	return o.targets.GPUs()
}
