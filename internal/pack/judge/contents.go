package judge

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"sync"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/device/scan"
	"github.com/cuthin/cuthin/internal/device/serve"
	"github.com/cuthin/cuthin/internal/device/stamp"
	"github.com/cuthin/cuthin/internal/device/verify"
	"github.com/cuthin/cuthin/internal/pack"
	"github.com/cuthin/cuthin/internal/pack/records"
	"github.com/cuthin/cuthin/internal/splice"
)

var errChanged = errors.New("its contents changed")

// An OriginalError says that the original cannot be read.
type OriginalError struct{ error }

func (e OriginalError) Error() string { return "the original: " + e.error.Error() }
func (e OriginalError) Unwrap() error { return e.error }

// isNeedless reports whether a file is a cubin or PTX that none of the GPUs can run.
func (j *judge) isNeedless(ctx context.Context, m *pack.Member, f *file) bool {
	if j.output != noDraft {
		return j.mayRemove && m.Decision.In(j.output).Removed
	}
	contents, err := m.Load(ctx, pack.MayHoldCode)
	if err != nil {
		return false
	}
	defer contents.Close()
	if contents.At == nil {
		return false
	}
	found, err := scan.Open(contents.At, m.Size)
	j.count(verify.Report{Dropped: 1})
	if err != nil || !verify.MayRemove(found, j.targets) {
		return false
	}
	f.lost = serve.Of(found).Runs()
	j.noteLost(f.lost, stamp.Set{})
	return true
}

func (j *judge) noteLost(lost, possible stamp.Set) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.Lost = j.Lost.Or(lost)
	j.PossiblyLost = j.PossiblyLost.Or(possible)
}

func (j *judge) count(more verify.Report) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.Counts.Add(more)
}

// compareContents judges a file that is no record, and notes in f how it changed.
func (j *judge) compareContents(ctx context.Context, a, b *pack.Member, f *file) error {
	isDraft := j.output != noDraft
	switch {
	case isDraft && a.Decision.In(j.output).Changed:
		f.change = a.Decision.Change(j.output)
		return checkVersion(ctx, b, a.Decision.In(j.output))
	case a.Reworded != nil && a.Size <= pack.MaxText && b.Size <= pack.MaxText:
		return j.compareTexts(a, b)
	case a.CRC != nil && (*a.CRC != *b.CRC || a.Size != b.Size):
		return errChanged
	case a.CRC != nil || isDraft && isStoredAlike(a, b):
		return nil
	}

	before, err := a.Start(ctx)
	if err != nil {
		return OriginalError{err}
	}
	defer before.Close()
	after, err := b.Start(ctx)
	if err != nil {
		return err
	}
	defer after.Close()
	isSingle := a.Name == ""
	isBinary := isSingle || scan.Sniff(before.Head)
	if !isDraft && a.Kind == pack.File && (isBinary || j.claims[1] != nil && pack.MayHoldCode(a, before.Head)) {
		if err := before.Load(); err != nil {
			return OriginalError{err}
		}
		original, err := scan.Open(pack.Interruptible(ctx, before.At), a.Size)
		switch {
		case err == nil && !isBinary: // such as PTX, which must not change, and counts among what the image serves
			f.reach = new(serve.Of(original))
		case err == nil:
			f.change, err = j.compareBinaries(ctx, original, b, after, f)
			return err
		case isSingle:
			return OriginalError{err}
		}
		before.Reader = pack.Stream(ctx, before.At, a.Size) // it only starts like a binary, so it must not change
	}
	j.count(verify.Report{HostBytes: a.Size})
	return sameStreams(before, after)
}

// checkVersion requires a stored file to be the one that was verified.
func checkVersion(ctx context.Context, m *pack.Member, want pack.Version) error {
	got := records.Sums{Size: m.Size}
	if m.CRC != nil {
		got.CRC = *m.CRC
	} else {
		contents, err := m.Start(ctx)
		if err != nil {
			return err
		}
		defer contents.Close()
		if got, err = records.SumsOf(contents); err != nil {
			return err
		}
	}
	if want.Removed || got.Size != want.Size || got.CRC != want.CRC {
		return errors.New("it is not what was verified")
	}
	return nil
}

// isStoredAlike reports whether two members have the same compressed bytes, and say the same of them.
func isStoredAlike(a, b *pack.Member) bool {
	if a.Stored == nil || b.Stored == nil || a.Stored.Size() != b.Stored.Size() {
		return false
	}
	if a.StoredAs != b.StoredAs || a.Size != b.Size || a.Hash != b.Hash {
		return false
	}
	at, err := splice.FirstDifference(a.Stored, 0, b.Stored, 0, a.Stored.Size())
	return at < 0 && err == nil
}

func (j *judge) compareTexts(a, b *pack.Member) error {
	before, err1 := a.Text()
	after, err2 := b.Text()
	if err := cmp.Or(err1, err2); err != nil || bytes.Equal(before, after) {
		j.count(verify.Report{HostBytes: a.Size})
		return err
	}
	return a.Reworded(before, after)
}

// compareBinaries returns the change, or nil if there is none. It notes in f what the GPUs get.
func (j *judge) compareBinaries(ctx context.Context, original *scan.File, m *pack.Member, contents *pack.Contents, f *file) (*records.Change, error) {
	if err := contents.Load(); err != nil {
		return nil, err
	}
	thinned, err := scan.Open(pack.Interruptible(ctx, contents.At), m.Size)
	if err != nil {
		return nil, err
	}
	counts, err := verify.Compare(original, thinned, j.targets)
	j.count(counts)
	j.mu.Lock()
	j.Unserved = slices.DeleteFunc(j.Unserved, func(gpu fatbin.Arch) bool { return original.Coverage(gpu).Runs() })
	j.mu.Unlock()
	if err != nil || m.Name == "" {
		return nil, err
	}
	f.reach = new(serve.Of(thinned))
	if original.Size == m.Size {
		if at, err := splice.FirstDifference(original, 0, thinned, 0, m.Size); at < 0 {
			j.noteLost(stamp.Set{}, f.reach.Lost)
			return nil, err
		}
	}
	if lost, ok := serve.LostBetween(original, thinned); ok {
		f.lost = lost
		j.noteLost(lost, stamp.Set{})
	} else {
		j.noteLost(stamp.Set{}, serve.Of(original).Runs())
	}
	algorithms := records.Likely(m.Path, j.algorithms)
	was, err1 := records.SumsOf(pack.Stream(ctx, original, original.Size), algorithms...)
	now, err2 := records.SumsOf(pack.Stream(ctx, thinned, m.Size), algorithms...)
	return &records.Change{Was: []records.Sums{was}, Now: now}, cmp.Or(err1, err2)
}

var buffers = sync.Pool{New: func() any { return new([2][64 << 10]byte) }}

func sameStreams(a, b io.Reader) error {
	both := buffers.Get().(*[2][64 << 10]byte)
	defer buffers.Put(both)
	for {
		n, endA := pack.Fill(a, both[0][:])
		m, endB := pack.Fill(b, both[1][:])
		switch {
		case endA != nil && endA != io.EOF:
			return OriginalError{endA}
		case endB != nil && endB != io.EOF:
			return endB
		case !bytes.Equal(both[0][:n], both[1][:m]):
			return errChanged
		case endA != nil && endB != nil:
			return nil
		}
	}
}
