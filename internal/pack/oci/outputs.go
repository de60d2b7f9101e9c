package oci

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"

	"github.com/cuthin/cuthin/internal/pack"
	"github.com/cuthin/cuthin/internal/pack/tar"
	"github.com/cuthin/cuthin/internal/safefile"
)

// openOutputs works out where each output goes, and starts to write there.
func (p images) openOutputs(job *pack.Job) ([]*output, error) {
	named, err := p.namedPlace(job)
	if err != nil {
		return nil, &pack.UsageError{Err: err}
	}
	var outputs []*output
	for _, o := range job.Outputs {
		ref := p.placeFor(named, job.Destination, o.GPU)
		outputs = append(outputs, &output{Draft: &pack.Draft{Output: o, Path: ref.String()}, ref: ref})
		if job.Destination == "" && job.DryRun {
			continue
		}
		if !job.InPlace && p.source.IsReplacedBy(ref) {
			return nil, pack.OutputIsInput(ref.String())
		}
		if err := cmp.Or(ref.CheckWritable(), p.source.CheckFits(ref)); err != nil {
			return nil, &pack.UsageError{Err: err}
		}
	}
	for i := 0; i < len(outputs) && !job.DryRun; i++ {
		o := outputs[i]
		if i > 0 && o.ref.Store() == outputs[0].ref.Store() {
			o.writer = outputs[0].writer
			continue
		}
		if o.writer, err = NewWriter(p.source, o.ref); err != nil {
			return nil, err
		}
		p.src.Defer(o.writer.Close)
	}
	return outputs, nil
}

// namedPlace returns the place that a job names. A plain path gets the input's form.
func (p images) namedPlace(job *pack.Job) (Ref, error) {
	in, named := p.source.Ref, job.Destination
	if named == "" {
		if _, err := os.Readlink(in.Path); err == nil && in.Form == Archive {
			in.Path = safefile.RealPath(in.Path)
		}
		return in, nil
	}
	spelled, err := Parse(named)
	switch {
	case err != nil:
		return in, err
	case spelled != nil:
		spelled.Compression = tar.CompressionNamed(spelled.Path)
		return *spelled, nil
	case in.Form == Registry:
		return in, pack.Usagef("say which form %s is to have: write oci:%[1]s for a folder, docker-archive:%[1]s for a file, or docker://%[1]s for a registry", named)
	}
	ref := Ref{Form: in.Form, Path: named, Compression: cmp.Or(tar.CompressionAsked(named, in.Path), in.Compression)}
	if in.Form == Archive && pack.NamesFolder(named) {
		ref.Path = filepath.Join(named, filepath.Base(in.Path))
	}
	return ref, nil
}

// placeFor returns the place of one GPU's output. With no GPU, that is the named place itself.
func (p images) placeFor(ref Ref, destination, gpu string) Ref {
	switch {
	case gpu == "":
		return ref
	case ref.Transport == "":
		ref.Path = filepath.Join(destination, gpu, filepath.Base(safefile.RealPath(p.source.Ref.Path)))
	case ref.Form == Archive:
		ref.Path = filepath.Join(filepath.Dir(ref.Path), gpu, filepath.Base(ref.Path))
	default:
		ref.Tag = cmp.Or(ref.Tag, p.source.Roots[0].Tag)
		return ref.WithSuffix(gpu)
	}
	// Loading an archive must not take the fat image's name, or another GPU's.
	switch {
	case ref.Form != Archive:
	case ref.Tag == "":
		ref.suffix = "-" + gpu
	case ref.Transport == "docker-archive":
		ref.Tag = withTag(ref.Tag) + "-" + gpu
	default:
		ref = ref.WithSuffix(gpu)
	}
	return ref
}

// publish stores the manifests of every output, and only then names any.
func (p images) publish(ctx context.Context, job *pack.Job, outputs []*output) error {
	var writers []*Writer
	for _, o := range outputs {
		writers = append(writers, o.writer)
		for _, root := range o.roots {
			if err := o.writer.Add(ctx, o.ref, root); err != nil {
				return err
			}
		}
	}
	// Windows will not replace an open file.
	p.source.Close()
	p.src.File.Close()
	for _, writer := range slices.Compact(writers) {
		if err := writer.Commit(ctx); err != nil {
			return err
		}
	}
	if job.InPlace && p.source.Ref.Form == Layout {
		return p.source.Prune(ctx)
	}
	return nil
}
