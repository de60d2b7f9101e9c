// Package pack is what all kinds of package have in common.
//
// A [Format] opens a [Source] as a [Package]. The reports walk its members. Thinning gives
// it a [Job], and gets a [Draft] of each output, which is judged before it is committed.
package pack

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"

	"github.com/cuthin/cuthin/internal/device/scan"
	"github.com/cuthin/cuthin/internal/registry"
	"github.com/cuthin/cuthin/internal/safefile"
	"github.com/cuthin/cuthin/internal/spool"
)

// A Format is one kind of package.
type Format struct {
	// Noun is as in "a ZIP archive".
	Noun string
	// Open returns nil, and no error, for a source of another kind.
	Open func(context.Context, *Source) (Package, error)

	// Single is set if the package is no more than one file.
	Single bool
	// Lenient is set if a member that cannot be thinned stays as it is, and does not end the job.
	Lenient bool
	// Layered is set for container images, which have options and places of their own.
	Layered bool
	// TellsGPUs is set if an output says which GPUs it serves, and so needs [Version.Reach].
	TellsGPUs bool
}

// A Package is an open source. It is good until the source is closed.
type Package interface {
	// Walk is a [Walk] of all that the package holds.
	Walk(ctx context.Context, visit func(*Member) error) error
	// Rewrite returns a draft for each of the job's outputs. It publishes nothing.
	Rewrite(context.Context, *Job) ([]*Draft, error)
}

// A Walk visits members, in an order that thinning keeps, until visit returns an error.
type Walk func(ctx context.Context, visit func(*Member) error) error

// A Source is the place of a package, and all that is open because of it.
type Source struct {
	// Path is as the user named it.
	Path string
	// File is nil unless the path leads to a regular file. Head is then its start.
	File *os.File
	Info fs.FileInfo
	Head []byte
	// Progress, if set, is told how much of a long stream a walk has read.
	Progress func(done, total int64)
	// Thorough asks a walk for all that it can check and describe, though that takes longer.
	Thorough bool
	// Besides, if set, is a folder that is no part of the package, even if it lies inside.
	Besides string
	// Registries says how to reach the image, or its outputs, in a registry.
	Registries registry.Options

	closers []func()
}

// Open opens the source's file, if it has one. A format says why it could not.
func (s *Source) Open() {
	file, info, err := safefile.Open(s.Path)
	if err != nil {
		return
	}
	s.File = file
	s.Info = info
	s.Head = scan.Head(file)
	s.Defer(func() { file.Close() })
}

// Defer has Close call release.
func (s *Source) Defer(release func()) { s.closers = append(s.closers, release) }

// NewSpool returns a spool that lasts as long as the source.
func (s *Source) NewSpool() (*spool.Spool, error) {
	scratch, err := spool.New()
	if err == nil {
		s.Defer(scratch.Close)
	}
	return scratch, err
}

// Close releases the package, and removes whatever its drafts have not committed.
func (s *Source) Close() {
	for _, release := range slices.Backward(s.closers) {
		release()
	}
	s.closers = nil
}

// An Opened is a package with its format and its source.
type Opened struct {
	Format Format
	Package
	*Source
}

// Base returns the package as the format that its own is built on, if it can be read so, and else as it is.
func (o *Opened) Base() *Opened {
	if built, ok := o.Package.(interface{ Base() *Opened }); ok {
		return built.Base()
	}
	return o
}

// A UsageError says that the options are at fault, and not the input.
type UsageError struct{ Err error }

func (e *UsageError) Error() string { return e.Err.Error() }
func (e *UsageError) Unwrap() error { return e.Err }

// Usagef returns a [UsageError].
func Usagef(format string, args ...any) error { return &UsageError{fmt.Errorf(format, args...)} }

// Interruptible returns r, failing once ctx ends, which stops whatever is reading it.
func Interruptible(ctx context.Context, r io.ReaderAt) io.ReaderAt {
	return interruptible{ctx: ctx, file: r}
}

// Stream returns the first size bytes of r, failing once ctx ends.
func Stream(ctx context.Context, r io.ReaderAt, size int64) io.Reader {
	return interruptible{ctx: ctx, stream: io.NewSectionReader(r, 0, size)}
}

type interruptible struct {
	ctx    context.Context
	stream io.Reader
	file   io.ReaderAt
}

func (i interruptible) Read(b []byte) (int, error) {
	if err := i.ctx.Err(); err != nil {
		return 0, err
	}
	return i.stream.Read(b)
}

func (i interruptible) ReadAt(b []byte, offset int64) (int, error) {
	if err := i.ctx.Err(); err != nil {
		return 0, err
	}
	return i.file.ReadAt(b, offset)
}
