package pack

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/device/serve"
	"github.com/cuthin/cuthin/internal/pack/records"
	"github.com/cuthin/cuthin/internal/phrase"
	"github.com/cuthin/cuthin/thin"
)

// A Job says what to make of a package. A format only reads it.
type Job struct {
	Outputs []Output
	// Destination is where they go, as the user named it. It is empty in place, and may be in a dry run.
	Destination     string
	InPlace, DryRun bool

	Wants      Wants
	Exclusions Exclusions
	// Decide is given each file that is wanted, from several goroutines. It returns nil if there is nothing to do or to say.
	Decide func(ctx context.Context, m *Member, contents io.ReaderAt) *Decision
	// Removes is set if Decide may remove a file.
	Removes bool
	// Algorithms are hashes that records need, besides the likely ones.
	Algorithms []string

	DropSignature    bool
	OuterRecords     bool
	LayerCompression string
	// CacheFrom names an earlier output, whose layers may be taken over.
	CacheFrom string
	// Options spells all that decides a file's contents, besides the GPUs. OwnRule is set if a caller's function does so too.
	Options string
	OwnRule bool
	// Progress returns what follows a stage of the work, or nil.
	Progress func(stage string) func(done, total int64)
}

// An Output is one variant of a package.
type Output struct {
	// GPU is as in sm_90, if each GPU gets an output of its own.
	GPU     string
	Targets fatbin.List
	// Later are more GPUs to serve, which may not exist.
	Later []fatbin.Arch
}

// A Decision is what becomes of one file. Later steps only read it.
type Decision struct {
	*Member
	// Versions has one for each output, or none if the file stays as it is.
	Versions []Version
	// Was is set if the file changes, and records may list it.
	Was []records.Sums
	// Fault says why the file could not be thinned.
	Fault   error
	Notices []thin.Notice

	// Codes has the kinds and architectures of its device code. HasCode is also true of code outside fatbins.
	Codes   []fatbin.Entry
	HasCode bool
	// Served has the job's GPUs that any of the code runs on.
	Served []fatbin.Arch
	// Reach is set only in a file system with a label.
	Reach serve.Reach
	// Unopened is set if the file is a package itself. See [UnopenedMember].
	Unopened string
	// Recalled is set for a record whose text is not at hand.
	Recalled *RecalledRecord
}

// A RecalledRecord is what an earlier run knew of a record.
type RecalledRecord struct {
	// Lists has the paths of its entries, as [records.Record.Locate] returns them.
	Lists []string
	// Outcome is what became of the record then.
	Outcome *Decision
}

// A Version is a file as one output has it.
type Version struct {
	// Plan can be read only while the member is open. It has been verified, unless the package is a single file.
	Plan    *thin.Plan
	Targets fatbin.List
	// A file that is Removed is Changed too. Needless is set for a loose file that could be removed.
	Changed, Removed, Needless bool
	// Compiled is set if a toolkit had a hand in it.
	Compiled bool
	// Notices is the part of the decision's that speaks of this version.
	Notices []thin.Notice
	// Sums has only the size, unless the file changes.
	records.Sums
	// Reach is set if the format [Format.TellsGPUs].
	Reach serve.Reach
}

// Keep takes back the removal of a file, before any later step has seen it.
func (v *Version) Keep(size int64) {
	v.Changed = false
	v.Removed = false
	v.Size = size
}

// In returns the file's version in the output at position i. d may be nil.
func (d *Decision) In(i int) Version {
	switch {
	case d == nil || d.Member == nil:
		return Version{}
	case d.Versions == nil:
		return Version{Sums: records.Sums{Size: d.Size}}
	}
	return d.Versions[i]
}

// Changes reports whether the file differs in any output. d may be nil.
func (d *Decision) Changes() bool {
	return d != nil && slices.ContainsFunc(d.Versions, func(v Version) bool { return v.Changed })
}

// Change returns what records must know of the file in the output at position i, or nil if it stays as it is.
func (d *Decision) Change(i int) *records.Change {
	v := d.In(i)
	if !v.Changed {
		return nil
	}
	return &records.Change{Was: d.Was, Now: v.Sums, Removed: v.Removed}
}

// Close lets go of the plans, which hold much memory, once the member is closed. d may be nil.
func (d *Decision) Close() {
	for i := 0; d != nil && i < len(d.Versions); i++ {
		d.Versions[i].Plan = nil
	}
}

// Failed returns the decision about a file that stays as it is, because of err.
func Failed(m *Member, err error) *Decision { return &Decision{Member: m, Fault: m.Explain(err)} }

// Explain puts the member's path before an error, unless that is nil.
func (m *Member) Explain(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", phrase.Name(m.Path), err)
}

// IsLost reports whether the file's fault is that a GPU lost kernels. That counts only if no later member hides the file.
func (d *Decision) IsLost() bool { return errors.As(d.Fault, new(*thin.LostError)) }

// Faults is the error for a package of which some members cannot be thinned.
type Faults []error

func (f Faults) Error() string { return errors.Join(f...).Error() }

// Reads is [Job.Wants] for the members that are neither spared nor records.
func (j *Job) Reads(m *Member, head []byte) bool {
	return !m.Spared && !m.IsRecord() && j.Wants(m, head)
}

// Consider returns the decision about a file, or nil. contents is nil unless the job [Job.Reads] it.
// listed says whether records may list the file, and so need its hashes.
func (j *Job) Consider(ctx context.Context, m *Member, head []byte, contents io.ReaderAt, listed bool) *Decision {
	advice := UnopenedMember(m, head)
	switch {
	case m.IsRecord() || advice != "" && !m.Spared:
		return &Decision{Member: m, Unopened: advice}
	case contents == nil:
		return nil
	}
	d := j.Decide(ctx, m, contents)
	if !d.Changes() {
		return d
	}
	var algorithms []string
	if listed {
		algorithms = j.likely(m)
	}
	if err := d.takeSums(ctx, contents, algorithms); err != nil {
		return Failed(m, err)
	}
	return d
}

// likely returns the hashes to take of a member. Where an archive lies says nothing of its records.
func (j *Job) likely(m *Member) []string {
	if m.Info == nil {
		return records.Likely(m.Name, j.Algorithms)
	}
	return records.Likely(m.Path, j.Algorithms)
}

func (d *Decision) takeSums(ctx context.Context, contents io.ReaderAt, algorithms []string) (err error) {
	algorithm, digest, _ := strings.Cut(d.Hash, "=")
	was := records.Sums{Size: d.Size, Digests: map[string][]byte{}}
	switch {
	case algorithms == nil:
	case slices.Equal(algorithms, []string{algorithm}):
		was.Digests[algorithm], err = base64.RawURLEncoding.DecodeString(digest)
	default:
		was, err = records.SumsOf(Stream(ctx, contents, d.Size), algorithms...)
	}
	d.Was = []records.Sums{was}
	for i, v := range d.Versions {
		if err == nil && v.Changed && !v.Removed {
			d.Versions[i].Sums, err = records.SumsOf(Stream(ctx, v.Plan, v.Size), algorithms...)
		}
	}
	return cmp.Or(err, ctx.Err())
}

// DecideAll decides about lasting members in parallel. It gives each file to put while it is open, with a nil decision if there is none.
// A file on disk that cannot be read is a decision with a fault. In an archive, that is damage, which ends the job.
func (j *Job) DecideAll(ctx context.Context, stage string, files []*Member, listed bool, put func(ctx context.Context, i int, d *Decision) error) ([]*Decision, error) {
	decisions := make([]*Decision, len(files))
	return decisions, Each(ctx, files, j.Progress(stage), func(ctx context.Context, i int) error {
		m := files[i]
		contents, err := m.Load(ctx, j.Reads)
		switch {
		case err == nil:
			defer contents.Close()
			decisions[i] = j.Consider(ctx, m, contents.Head, contents.At, listed)
			defer decisions[i].Close()
		case m.Info == nil || ctx.Err() != nil:
			return m.Explain(err)
		case !m.Spared:
			decisions[i] = &Decision{Member: m, Fault: err} // it names the file already
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		return put(ctx, i, decisions[i])
	})
}
