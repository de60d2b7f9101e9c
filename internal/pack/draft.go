package pack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/device/serve"
	"github.com/cuthin/cuthin/internal/safefile"
	"github.com/cuthin/cuthin/internal/splice"
	"github.com/cuthin/cuthin/thin"
)

// A Draft is an output that has no name yet.
type Draft struct {
	Output
	// Path is where it is to go.
	Path            string
	Size, InputSize int64
	Changed         bool
	// Image is set for a container image, whose other sizes are those of its layers uncompressed.
	Image *ImageTotals
	// Parts says what takes the room.
	Parts func() []Part

	// Files has those that were decided about. They are the same in each draft of a job.
	Files []DraftFile
	// Records has the paths of those that are updated.
	Records []string
	Notices []thin.Notice
	// Failed has what could not be done, besides the faults of Files, by the place.
	Failed map[string]error

	// Before walks the input, and After what was written, as it is stored. They are nil if nothing changes,
	// in a dry run of a folder, and for a single binary, which is verified as it is committed.
	Before, After Walk
	// Commit publishes the draft. The drafts of a job may be committed in parallel.
	Commit func(context.Context) error
}

// ImageTotals are what only an image's draft has.
type ImageTotals struct {
	// PullSize is how much there is to download.
	PullSize      int64 `json:"pull_size"`
	InputPullSize int64 `json:"input_pull_size"`
	// Digest is that of the manifest or the index. Of several tags, it is the first's.
	Digest      string `json:"digest"`
	InputDigest string `json:"input_digest"`
	// Layers counts them all. Those that were not rewritten have kept their digests.
	Layers          int `json:"layers"`
	RewrittenLayers int `json:"rewritten_layers"`
	// Tag is the output's, or empty if it has none.
	Tag string `json:"tag"`
	// Served lists the GPUs of today that the image serves on each of its platforms. Requirement also speaks of
	// later ones, in the words of NVIDIA's container runtime. An image with no device code has neither.
	Served      []fatbin.Arch `json:"served_gpus"`
	Requirement string        `json:"requirement"`
	// Changes lists each file that differs from the input's, package records too.
	Changes []FileChange `json:"changes"`
}

// A FileChange is a file that differs in an image's layer.
type FileChange struct {
	Path string `json:"path"`
	// Layer is the digest of the input's layer that holds it.
	Layer       string `json:"input_layer"`
	InputSHA256 string `json:"input_sha256"`
	// SHA256 is empty if the file was removed.
	SHA256 string `json:"sha256"`
}

// A DraftFile is a file that was decided about, in one draft.
type DraftFile struct {
	Decision *Decision
	Version
	// Input and Output are its paths in the input and the draft.
	Input, Output string
	// Hidden is set if no name leads to the file any more.
	Hidden bool
}

// A Part is something that takes room in an output.
type Part struct {
	Name string
	Size int64
}

// Say adds a notice.
func (d *Draft) Say(path, format string, args ...any) {
	d.Notices = append(d.Notices, thin.Notice{Path: path, Text: fmt.Sprintf(format, args...)})
}

// Reach returns what each GPU gets from the draft, if its format [Format.TellsGPUs].
func (d *Draft) Reach() (all serve.Reach) {
	for _, f := range d.Files {
		if !f.Hidden && !f.Removed {
			all.Add(f.Reach)
		}
	}
	return all
}

// FileParts is a value for Parts that lists the draft's Files.
func (d *Draft) FileParts() (parts []Part) {
	for _, f := range d.Files {
		parts = append(parts, Part{f.Decision.Name, f.Size})
	}
	return parts
}

// OutputIsInput is the error for an output that would overwrite its input.
func OutputIsInput(path string) error {
	return &UsageError{&thin.OptionError{Option: "InPlace", Err: errors.New("the output " + path + " is the input; choose another name")}}
}

// FileDrafts starts a draft for each output of a package that is one file.
func (j *Job) FileDrafts(src *Source) (drafts []*Draft, err error) {
	name := filepath.Base(src.Path)
	for _, o := range j.Outputs {
		path := j.Destination
		switch {
		case j.InPlace:
			// Through a link such as libfoo.so, it is the library that is replaced.
			path, err = filepath.EvalSymlinks(src.Path)
		case o.GPU != "" || NamesFolder(path):
			path = filepath.Join(path, o.GPU, name)
		}
		if !j.InPlace && !j.DryRun && safefile.SamePlace(path, src.Path) {
			return nil, OutputIsInput(path)
		}
		drafts = append(drafts, &Draft{Output: o, Path: path})
	}
	return drafts, err
}

// NamesFolder reports whether a destination is a folder to put a file in.
func NamesFolder(path string) bool {
	return path == "" || os.IsPathSeparator(path[len(path)-1]) || safefile.IsFolder(path)
}

// Fill completes the draft of an archive with its bytes. With none, it is a copy of the input.
func (j *Job) Fill(src *Source, d *Draft, contents *splice.Plan) {
	d.Changed = contents != nil
	if contents == nil {
		contents = splice.Of(src.File, 0, src.Info.Size())
	}
	d.InputSize = src.Info.Size()
	d.Size = contents.Size()
	dst := safefile.File{Path: d.Path, Mode: src.Info.Mode().Perm()}
	if j.InPlace {
		dst = safefile.Replacing(d.Path, src.Info)
	}
	d.Commit = func(ctx context.Context) error {
		if j.InPlace && !d.Changed {
			return nil
		}
		return dst.Write(ctx, func(tmp *os.File) error {
			if j.InPlace {
				defer src.File.Close() // Windows will not replace an open file
			}
			err := contents.Store(ctx, tmp)
			return cmp.Or(safefile.Unwritten(src.File, src.Info), err)
		})
	}
}
