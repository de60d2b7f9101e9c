package bundle

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"

	"github.com/cuthin/cuthin/internal/pack/oci"
	"github.com/cuthin/cuthin/internal/pack/tar"
	"github.com/cuthin/cuthin/internal/safefile"
)

// refuseImageOptions is for an input that is no image.
func (j *job) refuseImageOptions() error {
	ref, err := oci.Parse(j.Output)
	switch {
	case ref != nil || err != nil:
		return usagef("%s names a container image, and %s is none; name a file or a folder to write", j.Output, j.path)
	case j.LayerCompression != "":
		return usagef("%s is no container image, so it has no layers to compress; a tar archive takes the compression that its output's name ends in", j.path)
	}
	return nil
}

// choosePlaces works out where each output goes.
func (j *imageJob) choosePlaces() error {
	ref, err := j.outputRef()
	if err != nil {
		return &UsageError{err}
	}
	j.outputs, j.refs = []output{{targets: j.Thin.Targets}}, []oci.Ref{ref}
	if j.Each {
		j.outputs, j.refs = eachGPU(j.Thin.Targets, "", ""), nil
		for _, o := range j.outputs {
			j.refs = append(j.refs, j.refFor(ref, o.path))
		}
	}
	for i, ref := range j.refs {
		j.outputs[i].path = ref.String()
		if j.Output == "" && j.DryRun {
			continue
		}
		if err := ref.CheckWritable(); err != nil {
			return &UsageError{err}
		}
		if !j.InPlace && j.source.IsReplacedBy(ref) {
			return outputIsInput(ref.String())
		}
		if err := j.source.CheckFits(ref); err != nil {
			return &UsageError{err}
		}
	}
	return nil
}

// outputRef returns the place that the options name. A plain path gets the input's form.
func (j *imageJob) outputRef() (oci.Ref, error) {
	in := j.source.Ref
	if j.Output == "" {
		if in.Form == oci.Archive {
			in.Path = cmp.Or(linkTarget(in.Path), in.Path)
		}
		return in, nil
	}
	spelled, err := oci.Parse(j.Output)
	switch {
	case err != nil:
		return in, err
	case spelled != nil:
		spelled.Compression = tar.CompressionNamed(spelled.Path)
		return *spelled, nil
	case in.Form == oci.Registry:
		return in, usagef("say which form %s is to have: write oci:%[1]s for a folder, docker-archive:%[1]s for a file, or docker://%[1]s for a registry", j.Output)
	}
	ref := oci.Ref{Form: in.Form, Path: j.Output, Compression: cmp.Or(compressionFor(j.Output, in.Path), in.Compression)}
	isFolder := os.IsPathSeparator(j.Output[len(j.Output)-1]) || safefile.IsFolder(j.Output)
	if in.Form == oci.Archive && isFolder && !j.Each {
		ref.Path = filepath.Join(j.Output, filepath.Base(in.Path))
	}
	return ref, nil
}

// linkTarget returns the file that a symbolic link leads to, or "" if path is none.
func linkTarget(path string) string {
	if _, err := os.Readlink(path); err != nil {
		return ""
	}
	return safefile.RealPath(path)
}

// refFor returns the place of one GPU's output.
func (j *imageJob) refFor(ref oci.Ref, gpu string) oci.Ref {
	switch {
	case ref.Transport == "":
		ref.Path = filepath.Join(j.Output, gpu, filepath.Base(safefile.RealPath(j.source.Ref.Path)))
	case ref.Form == oci.Archive:
		ref.Path = filepath.Join(filepath.Dir(ref.Path), gpu, filepath.Base(ref.Path))
	default:
		ref.Tag = cmp.Or(ref.Tag, j.source.Roots[0].Tag)
		ref = ref.WithSuffix(gpu)
	}
	return ref
}

func (j *imageJob) openWriters() error {
	for i := 0; i < len(j.refs) && !j.DryRun; i++ {
		if i > 0 && j.refs[i].Store() == j.refs[0].Store() {
			j.writers = append(j.writers, j.writers[0])
			continue
		}
		writer, err := oci.NewWriter(j.source, j.refs[i])
		if err != nil {
			return err
		}
		j.writers = append(j.writers, writer)
	}
	return nil
}

func (j *imageJob) distinctWriters() []*oci.Writer { return slices.Compact(slices.Clone(j.writers)) }

func (j *imageJob) closeWriters() {
	for _, writer := range j.distinctWriters() {
		writer.Close()
	}
}

// publish stores the manifests of every output, and only then names any.
func (j *imageJob) publish(ctx context.Context, roots [][]*oci.Node) error {
	for i, writer := range j.writers {
		for _, root := range roots[i] {
			if err := writer.Add(ctx, j.refs[i], root); err != nil {
				return err
			}
		}
	}
	j.source.Close() // Windows will not replace an open file
	for _, writer := range j.distinctWriters() {
		if err := writer.Commit(ctx); err != nil {
			return err
		}
	}
	if j.InPlace && !j.DryRun && j.source.Ref.Form == oci.Layout {
		return j.source.Prune(ctx)
	}
	return nil
}
