package oci

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"
	"sync"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/cuthin/cuthin/internal/device/serve"
	"github.com/cuthin/cuthin/internal/device/stamp"
	"github.com/cuthin/cuthin/internal/pack"
	"github.com/cuthin/cuthin/internal/pack/stack"
	"github.com/cuthin/cuthin/internal/pack/tar"
	"github.com/cuthin/cuthin/thin"
)

// An output is the images for one of a job's outputs.
type output struct {
	*pack.Draft
	ref Ref
	// writer may be shared with other outputs. A dry run has none.
	writer *Writer
	roots  []*Node
}

// A thinned is what became of one manifest's image.
type thinned struct {
	*stack.Result
	original     *Node
	beforeStamps bool
	// presumed holds the GPUs that lost kernels by the original's annotation.
	presumed stamp.Set
}

func (p images) Rewrite(ctx context.Context, job *pack.Job) ([]*pack.Draft, error) {
	compression := tar.Compression(job.LayerCompression)
	if !slices.Contains([]tar.Compression{"", tar.Gzip, tar.Zstd}, compression) {
		return nil, pack.Usagef("cannot compress layers with %q; choose gzip or zstd", compression)
	}
	outputs, err := p.openOutputs(job)
	if err != nil {
		return nil, err
	}
	earlier, err := p.openCache(ctx, job, outputs)
	if err != nil {
		return nil, err
	}
	all := manifests(p.source.Roots...)
	if compression == "" && outputs[0].ref.Form == Archive {
		compression = evenCompression(all)
	}
	w, err := stack.NewRewriter(p.src, job, storedSize(all), slices.Repeat([]tar.Compression{compression}, len(outputs)))
	if err != nil {
		return nil, err
	}
	defer w.Finish()

	results := make([]thinned, len(all))
	for k, n := range all {
		path := p.pathOf(all, k)
		results[k].original = n
		if results[k].Result, err = w.Rewrite(ctx, stackOf(n.Image, path, outputs, earlier)); err != nil {
			return nil, err
		}
		if err := results[k].checkLabel(job); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		for i, o := range outputs {
			results[k].Report(i, o.Draft, path, o.Path+path[len(p.src.Path):])
			if len(n.Image.readable()) < len(n.Image.Layers) {
				o.Say(path, unreadForeign)
			}
		}
	}

	earlier.tell(outputs[0], results)
	earlier.close() // an output may take its place

	var drafts []*pack.Draft
	var publishing sync.Once
	var published error
	for i, o := range outputs {
		if err := o.rebuild(ctx, job, i, p.source, results); err != nil {
			return nil, err
		}
		o.describeResult(i, results)
		if notice := formatNotice(o.roots); notice != "" {
			o.Say(p.src.Path, "%s", notice)
		}
		o.Before = p.before(results)
		o.After = p.after(i, o.roots, results)
		o.Commit = func(ctx context.Context) error {
			publishing.Do(func() { published = p.publish(ctx, job, outputs) })
			return published
		}
		drafts = append(drafts, o.Draft)
	}
	for _, sentence := range p.source.Dropped {
		drafts[0].Say(p.src.Path, "%s", sentence)
	}
	if p.source.Signed(ctx) {
		drafts[0].Say(p.src.Path, "dropped the signatures and attestations beside it, since they speak of the old digest; make them again for the new one")
	}
	return drafts, nil
}

// stackOf returns an image's layers. Each is stored, with no name, as soon as it has been rewritten.
func stackOf(image *Image, path string, outputs []*output, earlier *cache) stack.Stack {
	s := stack.Stack{Label: image.label(), Cache: imageCache{earlier, image, outputs}}
	layers := image.readable()
	for _, layer := range layers {
		s.Archives = append(s.Archives, layer.Archive(path))
		s.Keys = append(s.Keys, layer.Digest.String()+layer.diffID.String())
	}
	s.Around = func(ctx context.Context, position int, rewrite func() (*stack.Layer, error)) error {
		layer := layers[position]
		release, err := layer.Hold(ctx)
		if err != nil {
			return err
		}
		defer release()
		result, err := rewrite()
		if err != nil {
			return layer.Explain(ctx, err)
		}
		defer result.Close()
		for i := 0; i < len(outputs) && outputs[i].writer != nil && err == nil; i++ {
			err = outputs[i].writer.PutLayer(ctx, layer.Rewritten(result.Packed[i]))
		}
		return err
	}
	return s
}

// checkLabel refuses an image that, by its annotation, lost kernels for a GPU.
// It notes whether the image is one whose stamps do not tell all.
func (t *thinned) checkLabel(job *pack.Job) error {
	label := t.original.Image.Label
	var all serve.Reach
	for _, f := range t.Files.Files(0, "", "") {
		if f.Hidden {
			continue
		}
		if f.Decision.IsLost() {
			return nil // the file's own refusal, which ends the job, says more
		}
		all.Add(f.Decision.Reach)
	}
	t.beforeStamps = label.Decides(all)
	t.presumed = label.Presumed(all)
	for _, o := range job.Outputs {
		lost := t.presumed.And(stamp.SetOf(o.Targets.GPUs()...))
		if !lost.Empty() && !o.Targets.IsAll() {
			return &thin.LostError{GPUs: lost.GPUs(), Why: label.History()}
		}
	}
	return nil
}

// rebuild makes the manifests of the output at position i, and measures it. A layer that images share counts once.
func (o *output) rebuild(ctx context.Context, job *pack.Job, i int, source *Source, results []thinned) error {
	var originals, layered, images []*Image
	var parts []pack.Part
	before, after := map[v1.Hash]int64{}, map[v1.Hash]int64{} // the layers' sizes, uncompressed
	rewritten := map[v1.Hash]bool{}
	for _, t := range results {
		old := t.original.Image
		layers, results := slices.Clone(old.Layers), t.Layers
		for k, layer := range layers {
			var size, newSize int64
			if !layer.Foreign() {
				size, newSize = results[0].Size, results[0].Size
				if packed := results[0].Packed[i]; packed != nil {
					layers[k] = layer.Rewritten(packed)
					newSize = packed.Size
				}
				results = results[1:]
			}
			before[layer.Digest] = size
			after[layers[k].Digest] = newSize
			if layers[k].Digest != layer.Digest {
				rewritten[layers[k].Digest] = true
			}
			parts = append(parts, pack.Part{Name: fmt.Sprintf("layer %d of %s", k+1, old.Platform), Size: layers[k].Size})
		}
		originals = append(originals, old)
		layered = append(layered, old.WithLayers(layers))
	}

	if err := o.makeRoots(ctx, job, i, source, results, layered); err != nil {
		return err
	}
	for _, n := range manifests(o.roots...) {
		images = append(images, n.Image)
	}
	o.Parts = func() []pack.Part { return parts }
	o.Image = &pack.ImageTotals{
		PullSize: PullSize(images), InputPullSize: PullSize(originals),
		Digest: o.roots[0].ID(), InputDigest: source.Roots[0].ID(), Layers: len(after), RewrittenLayers: len(rewritten),
	}
	o.Changed = o.Changed || len(rewritten) > 0
	for _, size := range before {
		o.InputSize += size
	}
	for _, size := range after {
		o.Size += size
	}
	return nil
}

// makeRoots gives each image, which has its new layers, its claim and its manifest.
func (o *output) makeRoots(ctx context.Context, job *pack.Job, i int, source *Source, results []thinned, layered []*Image) error {
	gpus := o.Targets.GPUs()
	if earlier := results[0].original.Image.Label.GPUs; o.Targets.IsAll() && earlier != nil {
		gpus = earlier // keeping all that is left brings back no GPU
	}
	// A fat image may come out as the very copy of it that an earlier run left beside it.
	// The judge pairs old images with new ones, so they are then kept apart by new claims.
	for _, renew := range []bool{false, true} {
		byManifest := map[v1.Hash]*Image{}
		for k, t := range results {
			image, err := t.claimed(ctx, job, i, layered[k], gpus, renew)
			if err != nil {
				return err
			}
			image.Label.BeforeStamps = t.beforeStamps
			byManifest[t.original.Digest] = image
		}
		o.roots = nil
		for _, root := range source.Roots {
			o.roots = append(o.roots, root.Rebuilt(spellGPUs(gpus), byManifest, source.needsOCI(o.ref)))
		}
		if len(manifests(o.roots...)) == len(results) {
			break
		}
	}
	return nil
}

// before returns the walk of the source, from the listings of its layers.
func (p images) before(results []thinned) pack.Walk {
	return func(ctx context.Context, visit func(*pack.Member) error) error {
		return p.walk(p.source.Roots, visit, func(image, position int, _ *Layer) (tar.Compression, error) {
			layer := results[image].Layers[position]
			return layer.Compression, layer.Before(ctx, visit)
		})
	}
}

// after returns the walk of the output at position i. It reads the new manifests afresh, and holds each layer to what was read back.
func (p images) after(i int, roots []*Node, results []thinned) pack.Walk {
	return func(ctx context.Context, visit func(*pack.Member) error) error {
		written := &Source{store: documentsOf(roots...)}
		for _, root := range roots {
			n, err := written.load(ctx, root.Descriptor)
			if n == nil {
				return fmt.Errorf("its manifest cannot be read: %v", err)
			}
			n.Tag = root.Tag
			written.Roots = append(written.Roots, n)
		}
		return p.walk(written.Roots, visit, func(image, position int, said *Layer) (tar.Compression, error) {
			layer, old := results[image].Layers[position], results[image].original.Image.readable()[position]
			digest, diffID, size, compression := old.Digest, old.diffID, old.Size, layer.Compression
			if packed := layer.Packed[i]; packed != nil {
				digest, diffID, size, compression = digestOf(packed.StoredSum), digestOf(packed.Sum), packed.StoredSize, packed.Compression
			}
			if said.Digest != digest || said.diffID != diffID || said.Size != size {
				return "", fmt.Errorf("layer %v does not have the digests and the size that the image gives it", said.Digest)
			}
			return compression, layer.After(i)(ctx, visit)
		})
	}
}

// documents is a [store] of manifests and configs. It has every other blob too, with nothing in it.
type documents map[v1.Hash][]byte

func documentsOf(nodes ...*Node) documents {
	all := documents{}
	for len(nodes) > 0 {
		n := nodes[0]
		nodes = slices.Concat(nodes[1:], n.Children)
		all[n.Digest] = n.raw
		if n.Image != nil {
			all[n.Image.config.Digest] = n.Image.Config
		}
	}
	return all
}

func (d documents) open(_ context.Context, blob v1.Descriptor) (io.ReadCloser, error) {
	return io.NopCloser(bytes.NewReader(d[blob.Digest])), nil
}

func (documents) close() {}
