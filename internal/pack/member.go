package pack

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"io/fs"
	"slices"

	"github.com/cuthin/cuthin/internal/device/scan"
	"github.com/cuthin/cuthin/internal/device/serve"
	"github.com/cuthin/cuthin/internal/pack/records"
	"github.com/cuthin/cuthin/internal/safefile"
)

// A Kind says what a member is.
type Kind uint8

// The kinds. Those from Other on are not unpacked.
const (
	File Kind = iota
	Folder
	Symlink
	HardLink
	Special  // a device or a pipe
	Whiteout // it hides what lower layers have
	Other    // a part of the package itself, such as an image's configuration
	Trailer  // what follows the end of an archive
	System   // the start of a file system, of which an image has one for each platform
	Layer    // the start of an archive that is unpacked over those before it
)

// A Member is anything that a package holds.
type Member struct {
	Kind Kind
	Name string // from the package's top, clean and with slashes
	Path string // as the user would name it
	Size int64
	// Link is a link's target. For a file of a folder, it is the first of its names, if this is another.
	// For a System, it is where the package's top lies in the file system.
	Link string
	// At is the member's position in its archive.
	At int64
	// Info is set if the member lies on disk.
	Info fs.FileInfo
	// Label is what a System says that it was thinned for, if anything.
	Label *serve.Label
	// Err says why the member cannot be read.
	Err error

	// Open returns the contents. An [io.ReaderAt] is read where it lies, and anything else as a stream.
	Open func() (io.ReadCloser, error)
	// Lasting is set if Open may be called after the walk has moved on, and from any goroutine.
	Lasting bool
	// Hash, if set, is spelled as in a wheel's RECORD. Reading the contents to their end checks it.
	Hash string
	// Spared is set if the member is to stay as it is.
	Spared bool

	Evidence
}

// Evidence is what the judge needs to know of a member.
type Evidence struct {
	// About describes all that must stay, besides the name and the contents.
	About string
	// Form is like About, for lesser things such as times. They are reported only if all else is right.
	Form string
	// Owner must stay too, unless the thinned member leaves it empty.
	Owner string
	// Optional is set if the member may go, as a signature does. Added is set if it may come.
	Optional, Added bool
	// Reworded, if set, judges a text that may change.
	Reworded func(before, after []byte) error
	// Claim is what an image's System says of its thinning.
	Claim *Claim

	// The rest is for a [Draft] alone. CRC stands for contents that were read once and not kept.
	CRC *uint32
	// Stored, if set, is the compressed contents. StoredAs is what their header says of them, such as a method and a CRC.
	Stored   *io.SectionReader
	StoredAs [2]uint32
	// Decision is what was decided about a member of the input.
	Decision *Decision
	// Recalled is set if an earlier run judged the member's archive, which this one has not read. The draft's walk leaves it out.
	Recalled bool
}

// MaxText bounds a record, or another member that is held in memory. It is several times the largest that conda writes.
const MaxText = 64 << 20

// IsRecord reports whether the member is a package manager's record.
func (m *Member) IsRecord() bool {
	return m.Kind == File && m.Size <= MaxText && records.Is(m.Name)
}

// Text returns all of a small member.
func (m *Member) Text() ([]byte, error) {
	r, err := m.Open()
	if err != nil {
		return nil, err
	}
	defer r.Close()
	return io.ReadAll(r)
}

// Hold makes the member's contents the first Size bytes of r.
func (m *Member) Hold(r io.ReaderAt) {
	m.Lasting = true
	m.Open = func() (io.ReadCloser, error) { return section{io.NewSectionReader(r, 0, m.Size)}, nil }
}

type section struct{ *io.SectionReader }

func (section) Close() error { return nil }

// Wants reports whether a member that starts with head is worth reading.
type Wants func(m *Member, head []byte) bool

// MayHoldCode wants the members that are worth scanning.
func MayHoldCode(m *Member, head []byte) bool { return scan.MayHoldCode(m.Name, head) }

// Contents are an open member. They can be read once as a stream, or else loaded.
type Contents struct {
	io.Reader
	Head []byte
	// At is set once the contents can be read in any order.
	At io.ReaderAt

	size    int64
	closers []io.Closer
}

// Start opens the member, and reads its head.
func (m *Member) Start(ctx context.Context) (*Contents, error) {
	opened, err := m.Open()
	if err != nil {
		return nil, err
	}
	c := &Contents{Head: make([]byte, scan.HeadSize), size: m.Size, closers: []io.Closer{opened}}
	c.At, _ = opened.(io.ReaderAt)
	n, err := Fill(opened, c.Head)
	if err != nil && err != io.EOF {
		c.Close()
		return nil, err
	}
	c.Head = c.Head[:n]
	c.Reader = io.MultiReader(bytes.NewReader(c.Head), interruptible{ctx: ctx, stream: opened})
	return c, nil
}

// smallMember is the largest streamed member that is loaded into memory. A larger one goes to a scratch file.
const smallMember = 2 << 20

// CheckSize refuses a stream that its format finds too large to be copied aside.
func (c *Contents) CheckSize() error {
	if limited, ok := c.closers[0].(interface{ CheckSize() error }); ok {
		return limited.CheckSize()
	}
	return nil
}

// Drain reads a stream to its end, so that its format checks it.
func (c *Contents) Drain() (err error) {
	if c.At == nil {
		_, err = io.Copy(io.Discard, struct{ io.Reader }{c.Reader})
	}
	return err
}

// Load sets At.
func (c *Contents) Load() error {
	switch err := c.CheckSize(); {
	case c.At != nil || err != nil:
		return err
	case c.size <= smallMember:
		data := bytes.NewBuffer(make([]byte, 0, c.size+bytes.MinRead))
		_, err := data.ReadFrom(c.Reader)
		c.At = bytes.NewReader(data.Bytes())
		return err
	}
	scratch, err := safefile.ScratchOf(c.Reader)
	if err == nil {
		c.At = scratch
		c.closers = append(c.closers, scratch)
	}
	return err
}

// Close releases the contents.
func (c *Contents) Close() {
	for _, closer := range slices.Backward(c.closers) {
		closer.Close()
	}
}

// Load opens a member. It loads one that is wanted, and drains any other, whose At is then nil.
func (m *Member) Load(ctx context.Context, wants Wants) (*Contents, error) {
	c, err := m.Start(ctx)
	switch {
	case err != nil:
		return nil, err
	case wants(m, c.Head):
		err = c.Load()
	default:
		err = c.Drain()
		c.At = nil
	}
	if err = cmp.Or(err, ctx.Err()); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}
