package bundle

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/cuthin/cuthin/internal/pack/formats"
	"github.com/cuthin/cuthin/internal/pack/oci"
	"github.com/cuthin/cuthin/internal/pack/restack"
	"github.com/cuthin/cuthin/internal/pack/tar"
	"github.com/cuthin/cuthin/internal/phrase"
)

// An Image is one output of a container image. The sizes of its File are those
// on disk, which is of the layers uncompressed. Every size covers all the
// platforms, and counts a layer that they share once.
type Image struct {
	File
	// PullSize is how much there is to download.
	PullSize      int64 `json:"pull_size"`
	InputPullSize int64 `json:"input_pull_size"`
	// Digest is that of the manifest or the index. Of several tags, it is the first's.
	Digest      string `json:"digest"`
	InputDigest string `json:"input_digest"`
	// Layers counts them all. Those that were not rewritten have kept their digests.
	Layers          int `json:"layers"`
	RewrittenLayers int `json:"rewritten_layers"`
}

// An imageJob thins container images, layer by layer.
type imageJob struct {
	*streamJob
	source      *oci.Source
	compression tar.Compression
	// These have an element for each output. Several may share a writer, and a dry run has none.
	refs    []oci.Ref
	writers []*oci.Writer
	// originals has the source's images, and thinned what became of each in each output.
	originals []*oci.Image
	thinned   [][]*oci.Image
	// diskSizes holds each layer's uncompressed size, by its digest.
	diskSizes map[string]int64
}

func thinImages(ctx context.Context, base *streamJob) (*Result, error) {
	j := &imageJob{streamJob: base, source: base.stream.Images, compression: tar.Compression(base.LayerCompression), diskSizes: map[string]int64{}}
	if !slices.Contains([]tar.Compression{"", tar.Gzip, tar.Zstd}, j.compression) {
		return nil, usagef("cannot compress layers with %q; choose gzip or zstd", j.LayerCompression)
	}
	if err := j.choosePlaces(); err != nil {
		return nil, err
	}
	defer j.closeWriters()
	if err := j.openWriters(); err != nil {
		return nil, err
	}
	if err := j.thinAll(ctx); err != nil {
		return nil, err
	}
	if err := j.checkRunning(); err != nil {
		return nil, err
	}
	roots, totals := make([][]*oci.Node, len(j.outputs)), make([]Image, len(j.outputs))
	for i, o := range j.outputs {
		roots[i] = j.rebuild(i)
		totals[i] = j.total(i, roots[i][0])
		if err := j.checkBudget(o.path, totals[i].PullSize, func() []part { return j.layerParts(i) }); err != nil {
			return nil, err
		}
	}
	result := j.result()
	result.Images = totals
	j.tellDropped(ctx)
	return result, j.publish(ctx, roots)
}

func (j *imageJob) thinAll(ctx context.Context) error {
	j.startMeter()
	defer j.meter.Finish()
	j.thinned = make([][]*oci.Image, len(j.outputs))
	for _, stack := range j.stream.Stacks {
		first := len(j.running)
		layers, err := j.thinImage(ctx, stack)
		if err != nil {
			return err
		}
		beforeStamps, err := j.checkLabel(stack, j.running[first:])
		if err != nil {
			return err
		}
		j.originals = append(j.originals, stack.Image)
		for i := range j.outputs {
			thinned := stack.Image.WithLayers(layers[i])
			thinned.BeforeStamps = beforeStamps
			j.thinned[i] = append(j.thinned[i], thinned)
		}
	}
	return nil
}

// thinImage stores the layers of one platform, and returns them for each output.
func (j *imageJob) thinImage(ctx context.Context, stack formats.Stack) ([][]*oci.Layer, error) {
	compressions := slices.Repeat([]tar.Compression{j.compression}, len(j.outputs))
	layers := make([][]*oci.Layer, len(j.outputs))
	return layers, j.thinStack(stack, compressions, func(s *restack.Stack) error {
		clear(layers)
		position := 0
		for _, layer := range stack.Image.Layers {
			versions := slices.Repeat([]*oci.Layer{layer}, len(j.outputs))
			if !layer.Foreign() {
				if err := j.thinLayer(ctx, s, position, versions); err != nil {
					return err
				}
				position++
			}
			for i, version := range versions {
				layers[i] = append(layers[i], version)
			}
		}
		return nil
	})
}

// thinLayer stores one layer in each output. versions starts as the layer itself, and ends as what was stored.
func (j *imageJob) thinLayer(ctx context.Context, s *restack.Stack, position int, versions []*oci.Layer) error {
	layer := versions[0]
	release, err := layer.Hold(ctx)
	if err != nil {
		return err
	}
	defer release()
	w, err := s.Rewrite(ctx, position)
	if err != nil {
		return layer.Explain(ctx, err)
	}
	defer w.Close()
	j.diskSizes[layer.Digest.String()] = w.Size
	for i, packed := range w.Packed {
		if packed != nil {
			versions[i] = layer.Rewritten(packed)
			j.diskSizes[versions[i].Digest.String()] = packed.Size
		}
		if j.DryRun {
			continue
		}
		if err := j.writers[i].PutLayer(ctx, versions[i]); err != nil {
			return err
		}
	}
	return nil
}

// rebuild returns the manifests of the output at position i.
func (j *imageJob) rebuild(i int) (roots []*oci.Node) {
	gpus := strings.Join(phrase.Strings(j.labelGPUs(j.outputs[i])), ",")
	for _, root := range j.source.Roots {
		roots = append(roots, root.Rebuilt(gpus, func(old *oci.Image) *oci.Image { return j.thinned[i][slices.IndexFunc(j.originals, old.Same)] }))
	}
	return roots
}

func (j *imageJob) total(i int, root *oci.Node) Image {
	o, before, after := j.outputs[i], layersOf(j.originals), layersOf(j.thinned[i])
	total := Image{
		File:     File{Input: j.path, Output: o.path, GPUs: o.targets.GPUs()},
		PullSize: oci.PullSize(j.thinned[i]), InputPullSize: oci.PullSize(j.originals),
		Digest: root.ID(), InputDigest: j.source.Roots[0].ID(), Layers: len(after),
	}
	for digest := range before {
		total.InputSize += j.diskSizes[digest]
	}
	for digest := range after {
		total.Size += j.diskSizes[digest]
		if before[digest] == nil {
			total.Changed = true
			total.RewrittenLayers++
		}
	}
	return total
}

// layersOf returns the layers of some images by their digests.
func layersOf(images []*oci.Image) map[string]*oci.Layer {
	layers := map[string]*oci.Layer{}
	for _, image := range images {
		for _, layer := range image.Layers {
			layers[layer.Digest.String()] = layer
		}
	}
	return layers
}

// layerParts says what there is to pull of the output at position i.
func (j *imageJob) layerParts(i int) (parts []part) {
	for _, image := range j.thinned[i] {
		for k, layer := range image.Layers {
			parts = append(parts, part{fmt.Sprintf("layer %d of %s", k+1, image.Platform), layer.Size})
		}
	}
	return parts
}

// tellDropped says what of the source the outputs lack.
func (j *imageJob) tellDropped(ctx context.Context) {
	for _, sentence := range j.source.Dropped {
		j.Observer.say(j.path, "%s", sentence)
	}
	for _, sentence := range j.stream.Unread() {
		j.Observer.say("", "%s", sentence)
	}
	if j.source.Signed(ctx) {
		j.Observer.say(j.path, "dropped the signatures and attestations beside it, since they speak of the old digest; make them again for the new one")
	}
}
