// Package safefile opens inputs, and writes files and folders that appear whole
// or not at all.
package safefile

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// A File is a destination that appears whole or not at all. It is written
// under a temporary name beside Path, checked, then renamed, so it never writes
// through a link.
type File struct {
	Path string
	// Mode is set exactly, whatever the umask. Zero means 0644.
	Mode fs.FileMode
	// Owner, if set, is a file whose owner and group this one gets where that is
	// allowed. Where it is not, Mode loses its set-ID bits.
	Owner fs.FileInfo
	// Attributes, if set, names a file whose extended attributes this one gets.
	Attributes string
	// Sync flushes the contents before the rename. Set it when Path holds the
	// only copy of something.
	Sync bool
	// Aliases are existing files that become hard links to this one. Either all
	// of them and Path are replaced or none is, unless the process is killed;
	// see [AliasPath].
	Aliases []string
	// Replaces, if set, describes the file that the new contents were made from.
	// Unless Path and the aliases still name it, unchanged, nothing is replaced.
	Replaces fs.FileInfo
	// Check, if set, judges the finished file before it gets its name.
	Check func(written *os.File, size int64) error
}

const tempSuffix = ".cuthin-tmp"

// IsTemporary reports whether a file's name is one that [File.Write] uses.
func IsTemporary(path string) bool {
	name := filepath.Base(path)
	return strings.HasPrefix(name, ".") && strings.HasSuffix(name, tempSuffix)
}

// tempPath depends on the destination alone, so that the next run finds what a
// killed one left.
func tempPath(path string) string {
	dir, name := filepath.Split(path)
	if len(name) > 200 {
		name = fmt.Sprintf("%x", sha256.Sum256([]byte(name)))
	}
	return dir + "." + name + tempSuffix
}

// AliasPath returns the name under which the new file waits to replace the
// alias path, whose contents old describes. If what has that name is already a
// link to a finished file, renaming it completes the work of a killed process.
func AliasPath(path string, old fs.FileInfo) string {
	return tempPath(fmt.Sprintf("%s.%x-%x", path, old.Size(), old.ModTime().UnixNano()))
}

// Write creates the file, and its folder, with what write puts in it.
func (f File) Write(ctx context.Context, write func(*os.File) error) error {
	// A rename would put a plain file in the place of a device such as /dev/null.
	if info, err := os.Lstat(f.Path); err == nil && info.Mode().Type()&^fs.ModeSymlink != 0 {
		return &WriteError{f.Path, errors.New("it exists and is not a regular file")}
	}
	if err := f.unchanged(f.Path); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(f.Path), 0o777); err != nil {
		return f.explain(err)
	}
	tmp, err := createTemp(tempPath(f.Path))
	if err != nil {
		return f.explain(err)
	}
	if err = f.fill(ctx, tmp, write); err == nil {
		err = ctx.Err()
	}
	var waiting []string
	defer func() {
		for _, link := range waiting {
			os.Remove(link)
		}
	}()
	if err == nil {
		waiting, err = f.linkAliases(tmp.Name())
	}
	// A changed input is also the likely cause of any other failure.
	if err = cmp.Or(f.unchanged(f.Aliases...), f.unchanged(f.Path), err); err != nil {
		discard(tmp)
		return f.explain(err)
	}
	if err := publish(tmp, f.Path); err != nil {
		return f.explain(err)
	}
	// From here on, a link that is left over is for the next run to rename.
	links := waiting
	waiting = nil
	for i, link := range links {
		err = errors.Join(err, Explain(f.Aliases[i], os.Rename(link, f.Aliases[i])))
	}
	return err
}

func (f File) unchanged(paths ...string) error {
	if f.Replaces == nil {
		return nil
	}
	for _, path := range paths {
		if err := Unchanged(path, f.Replaces); err != nil {
			return err
		}
	}
	return nil
}

// linkAliases gives the finished file a temporary name beside each alias.
func (f File) linkAliases(finished string) (links []string, _ error) {
	for _, alias := range f.Aliases {
		old, err := os.Lstat(alias)
		if err == nil {
			err = os.Link(finished, AliasPath(alias, old))
		}
		if err != nil {
			return links, Explain(alias, err)
		}
		links = append(links, AliasPath(alias, old))
	}
	return links, nil
}

func (f File) fill(ctx context.Context, tmp *os.File, write func(*os.File) error) error {
	if err := cmp.Or(write(tmp), ctx.Err()); err != nil {
		return err
	}
	if f.Check != nil {
		info, err := tmp.Stat()
		if err != nil {
			return err
		}
		if err := f.Check(tmp, info.Size()); err != nil {
			return err
		}
	}
	if err := SetOwnerAndMode(tmp, f.Owner, cmp.Or(f.Mode, 0o644)); err != nil {
		return err
	}
	if f.Attributes != "" {
		CopyAttributes(tmp, f.Attributes)
	}
	if !f.Sync {
		return nil
	}
	return tmp.Sync()
}

// explain words a failure of the destination, and passes others on.
func (f File) explain(err error) error {
	e, ok := errors.AsType[*fs.PathError](err)
	if ok && (e.Op == "mkdir" || e.Path == tempPath(f.Path)) || errors.As(err, new(*os.LinkError)) {
		return Explain(f.Path, err)
	}
	return err
}

// Explain turns an error of the system, if any, into a [WriteError] for path.
func Explain(path string, err error) error {
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		err = e.Err
	} else if e, ok := errors.AsType[*os.LinkError](err); ok {
		err = e.Err
	}
	if err == nil {
		return nil
	}
	return &WriteError{path, err}
}

// A WriteError is a failure of a destination, not of what was to go there.
type WriteError struct {
	Path string
	Err  error
}

func (e *WriteError) Unwrap() error { return e.Err }

func (e *WriteError) Error() string {
	remedy := "choose another place"
	switch {
	case errors.Is(e.Err, errBusy):
		remedy = "wait for it to finish"
	case errors.Is(e.Err, fs.ErrPermission):
		remedy = "make its folder writable or choose another place"
	case errors.Is(e.Err, syscall.EBUSY):
		remedy = "a file that is mounted by itself cannot be replaced, so mount its folder instead"
	case isFull(e.Err):
		remedy = "free some space or choose another place"
	}
	return fmt.Sprintf("cannot write %s: %v; %s", e.Path, e.Err, remedy)
}

var errBusy = errors.New("another cuthin is writing it")

// WriteFrom creates the file with what contents writes.
func (f File) WriteFrom(ctx context.Context, contents io.WriterTo) error {
	return f.Write(ctx, func(tmp *os.File) error {
		_, err := contents.WriteTo(tmp)
		return err
	})
}

// Replacing returns the destination that takes the place of the file at path, and of its aliases,
// if they are still what old describes. The file keeps its mode, owner and attributes.
func Replacing(path string, old fs.FileInfo, aliases ...string) File {
	return File{Path: path, Aliases: aliases, Replaces: old, Mode: old.Mode(), Owner: old, Attributes: path, Sync: true}
}

// WriteFile is [os.WriteFile], made atomic.
func WriteFile(path string, data []byte, mode fs.FileMode) error {
	return File{Path: path, Mode: mode}.WriteFrom(context.Background(), bytes.NewReader(data))
}

func createTemp(path string) (*os.File, error) {
	for range 3 {
		tmp, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
		switch {
		case err == nil && own(tmp):
			return tmp, nil
		case err == nil:
			tmp.Close()
		case !errors.Is(err, fs.ErrExist):
			return nil, err
		default:
			if err := RemoveLeftover(path); err != nil {
				return nil, err
			}
		}
	}
	return nil, &fs.PathError{Op: "create", Path: path, Err: errBusy}
}

func closeAndRename(tmp *os.File, path string) error {
	err := tmp.Close()
	if err == nil {
		err = os.Rename(tmp.Name(), path)
	}
	if err != nil {
		os.Remove(tmp.Name())
	}
	return err
}

// SetOwnerAndMode gives f a mode and, where that is allowed, the owner and
// group of owner, if any. Where it is not, the mode loses its set-ID bits.
func SetOwnerAndMode(f *os.File, owner fs.FileInfo, mode fs.FileMode) error {
	if owner != nil && !chown(f, owner) {
		mode &^= fs.ModeSetuid | fs.ModeSetgid
	}
	return f.Chmod(mode)
}
