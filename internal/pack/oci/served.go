package oci

import (
	"context"
	"slices"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/device/serve"
	"github.com/cuthin/cuthin/internal/device/stamp"
	"github.com/cuthin/cuthin/internal/pack"
	"github.com/cuthin/cuthin/internal/pack/records"
)

// served returns the GPUs that the image serves in the output at position i, which was made for some.
// The set is empty if the image has no device code.
func (t thinned) served(job *pack.Job, i int, madeFor []fatbin.Arch) stamp.Set {
	reach := serve.Reach{Lost: t.presumed}
	hasCode := false
	for _, f := range t.Files.Files(i, "", "") {
		switch {
		case f.Hidden:
			continue
		case f.Removed:
			reach.Lost = reach.Lost.Or(f.Reach.Runs())
		default:
			reach.Add(f.Reach)
		}
		hasCode = hasCode || len(f.Decision.Codes) > 0 || !f.Reach.Lost.Empty()
	}
	// An earlier run knew of losses in the files that are now excluded, and in those of a kind that has no stamp.
	old := t.original.Image.settings()
	earlier, limits := old.admitted()
	isBound := limits && (len(job.Exclusions) > 0 || len(old.history) > 0)
	switch {
	case !hasCode && isBound:
		return earlier
	case !hasCode:
		return stamp.Set{}
	case isBound:
		return reach.Served(madeFor).And(earlier).Or(stamp.SetOf(madeFor...))
	}
	return reach.Served(madeFor).Or(stamp.SetOf(madeFor...))
}

// claimed returns the image, which has its new layers, with what the output at position i says of itself.
// Unless renew is set, an image that thinning left as it was keeps its old claim.
func (t thinned) claimed(ctx context.Context, job *pack.Job, i int, image *Image, gpus []fatbin.Arch, renew bool) (*Image, error) {
	madeFor := gpus
	if len(gpus) >= len(fatbin.Known()) {
		madeFor = nil // no image is made for every GPU
	}
	served := t.served(job, i, madeFor)
	old, was := t.original.Image, t.original.claim()
	isSame := was.Limits && was.Admitted == served || !was.Limits && served.Empty()
	if !renew && isSame && was.Err == nil && slices.Equal(old.Layers, image.Layers) && slices.Equal(old.Label.GPUs, gpus) {
		return image, nil // thinning again, to no effect, gives the same digest
	}
	memos, err := t.memos(ctx, i)
	return image.withClaim(t.original, job.Options, served, memos), err
}

// describeResult completes the totals of the output at position i, once its images are made.
func (o *output) describeResult(i int, results []thinned) {
	o.Image.Tag, _ = tagged{o.roots[0], o.ref}.names()
	if o.ref.Form == Registry {
		o.Image.Tag = o.ref.remote.Identifier()
	}
	served, limits := everyGPU, false
	for _, n := range manifests(o.roots...) {
		claim := n.claim()
		served = served.And(claim.Admitted)
		limits = limits || claim.Limits
	}
	o.Image.Served = []fatbin.Arch{}
	if limits {
		o.Image.Served = served.Known()
		o.Image.Requirement = requirementOf(served)
	}

	o.Image.Changes = []pack.FileChange{}
	seen := map[pack.FileChange]bool{} // images may share a layer
	for _, t := range results {
		for position, layer := range t.original.Image.readable() {
			t.Changes(position, i, func(name string, change *records.Change) {
				c := pack.FileChange{Path: "/" + name, Layer: layer.Digest.String()}
				c.InputSHA256, c.SHA256 = change.Hashes()
				if !seen[c] {
					seen[c] = true
					o.Image.Changes = append(o.Image.Changes, c)
				}
			})
		}
	}
}
