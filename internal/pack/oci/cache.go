package oci

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/cuthin/cuthin/internal/pack"
	"github.com/cuthin/cuthin/internal/pack/stack"
	"github.com/cuthin/cuthin/internal/phrase"
)

// maxWithMemos bounds a config that has memos. podman and skopeo refuse one of over 4 MiB.
const maxWithMemos = 2 << 20

// memos returns those for the config of the output at position i. If not all fit, the largest layers' come first.
func (t thinned) memos(ctx context.Context, i int) (memos []stack.Memo, _ error) {
	layers := t.original.Image.readable()
	var positions []int
	for position := range layers {
		positions = append(positions, position)
	}
	slices.SortStableFunc(positions, func(a, b int) int { return cmp.Compare(layers[b].Size, layers[a].Size) })
	room := maxWithMemos - len(encode(t.original.Image.settings().rest))
	for _, position := range positions {
		memo, err := t.Memo(ctx, position, i)
		if err != nil {
			return nil, err
		}
		if size := len(memo.Key) + base64.StdEncoding.EncodedLen(len(memo.Data)); memo.Key != "" && size <= room {
			room -= size
			memos = append(memos, memo)
		}
	}
	return memos, nil
}

// A cache is the earlier outputs that a job names.
type cache struct {
	sources []*Source
	// memos are by key, and blobs by digest.
	memos map[string][]platformMemo
	blobs map[v1.Hash]*Layer
}

type platformMemo struct {
	stack.Memo
	platform string
}

// openCache finds each output's forerunner as the output itself is found. One that cannot be read only costs time.
func (p images) openCache(ctx context.Context, job *pack.Job, outputs []*output) (*cache, error) {
	c := &cache{memos: map[string][]platformMemo{}, blobs: map[v1.Hash]*Layer{}}
	if job.CacheFrom == "" {
		return c, nil
	}
	p.src.Defer(c.close)
	named, err := p.namedPlace(&pack.Job{Destination: job.CacheFrom})
	if err != nil {
		return nil, &pack.UsageError{Err: err}
	}
	for _, o := range outputs {
		place := p.placeFor(named, job.CacheFrom, o.GPU).String()
		source, err := Open(ctx, place, p.src.Registries)
		switch {
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case source == nil && (err == nil || errors.Is(err, fs.ErrNotExist)):
			o.Say("", "note: the cache was not used: there is no image at %s", place)
		case err != nil:
			o.Say("", "note: the cache was not used: %v", err)
		default:
			c.add(source)
		}
	}
	return c, nil
}

func (c *cache) add(source *Source) {
	c.sources = append(c.sources, source)
	for _, n := range manifests(source.Roots...) {
		var fields map[string]json.RawMessage
		var memos []stack.Memo
		json.Unmarshal(n.Image.Config, &fields)  // it was read once
		json.Unmarshal(fields[memosKey], &memos) // each is checked as it is used
		for _, memo := range memos {
			c.memos[memo.Key] = append(c.memos[memo.Key], platformMemo{memo, n.Image.Platform})
		}
		for _, layer := range n.Image.readable() {
			c.blobs[layer.Digest] = layer
		}
	}
}

func (c *cache) close() {
	for _, source := range c.sources {
		source.Close()
	}
	c.sources = nil
}

// tell says how much of the work a cache saved, if there was one to read.
func (c *cache) tell(o *output, results []thinned) {
	taken, all := 0, 0
	for _, t := range results {
		for _, layer := range t.Layers {
			all++
			if layer.Recalled() {
				taken++
			}
		}
	}
	switch {
	case c.sources == nil:
	case taken == 0:
		o.Say("", "note: no layer in the cache fits; it must come from the same layers, GPUs and options, and the same build of cuthin")
	default:
		o.Say("", "took %d of %s from the cache", taken, phrase.Count(all, "layer"))
	}
}

// An imageCache is the [stack.Cache] for one image.
type imageCache struct {
	*cache
	image   *Image
	outputs []*output
}

// Memos puts those of the image's own platform first, since they most likely fit.
func (c imageCache) Memos(key string) []stack.Memo {
	var own, others []stack.Memo
	for _, m := range c.memos[key] {
		if m.platform == c.image.Platform {
			own = append(own, m.Memo)
		} else {
			others = append(others, m.Memo)
		}
	}
	return append(own, others...)
}

func (c imageCache) Adopt(ctx context.Context, position int, l *stack.Layer) error {
	for i, o := range c.outputs {
		wanted := c.image.readable()[position].Rewritten(l.Packed[i])
		layer := c.blobs[wanted.Digest]
		switch {
		case layer != nil && layer.diffID == wanted.diffID && layer.Size == wanted.Size:
		case l.Packed[i] == nil:
			layer = wanted
		default:
			return fmt.Errorf("the cache lacks layer %v", wanted.Digest)
		}
		if o.writer == nil {
			continue
		}
		if err := o.writer.PutLayer(ctx, layer); err != nil {
			return err
		}
	}
	return nil
}
