package symbols

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/cuthin/cuthin/internal/pack"
	"github.com/cuthin/cuthin/internal/pack/dir"
	"github.com/cuthin/cuthin/internal/pack/formats"
)

// readAll reads the files that the paths stand for.
func readAll(ctx context.Context, paths []string) (files []*linkage, err error) {
	listed, err := dir.Libraries(ctx, paths)
	if err != nil {
		return nil, err
	}
	for _, path := range listed {
		found, err := readPackage(ctx, path)
		if err != nil {
			return nil, err
		}
		files = append(files, found...)
	}
	if len(files) == 0 && len(paths) > 0 {
		return nil, fmt.Errorf("there is no library, object or archive to audit in %s", strings.Join(paths, ", "))
	}
	return files, nil
}

// readPackage reads the libraries of a package such as a wheel, or else the file itself.
func readPackage(ctx context.Context, path string) ([]*linkage, error) {
	p, err := formats.Open(ctx, pack.Source{Path: path})
	if err != nil {
		return nil, err
	}
	defer p.Close()
	if p.Format.Single {
		l, err := withFile(path, readLinkage)
		if err != nil {
			return nil, err
		}
		l.path = path
		return []*linkage{l}, nil
	}
	all, err := p.TakeInventory(ctx, func(m *pack.Member, head []byte) bool {
		return dir.IsBinary(head) && (dir.NamesLibrary(m.Name) || dir.NamesLinkInput(m.Name))
	})
	if err != nil {
		return nil, err
	}
	if len(all.Unreadable) > 0 {
		return nil, all.Unreadable[0]
	}
	files, err := readMembers(ctx, all.Items, dir.NamesLibrary)
	if err != nil || len(files) > 0 {
		return files, err
	}
	return readMembers(ctx, all.Items, dir.NamesLinkInput)
}

// readMembers reads the binaries among the members whose names are wanted.
func readMembers(ctx context.Context, all []pack.Item, wanted func(name string) bool) ([]*linkage, error) {
	var members []*pack.Member
	for _, item := range all {
		if item.Open != nil && wanted(item.Name) {
			members = append(members, item.Member)
		}
	}
	read := make([]*linkage, len(members))
	err := pack.Each(ctx, members, nil, func(ctx context.Context, i int) error {
		contents, err := members[i].Load(ctx, func(*pack.Member, []byte) bool { return true })
		if err == nil {
			defer contents.Close()
			read[i], err = readLinkage(contents.At, members[i].Size)
		}
		if errors.Is(err, errImportLibrary) {
			read[i] = nil
		} else if err != nil {
			return fmt.Errorf("%s: %w", members[i].Path, err)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}

	// A wheel has no links, so it holds libblur.so and libblur.so.1 as two copies.
	// They are one library, which must not clash with itself.
	type identity struct {
		soname string
		size   int64
	}
	seen := map[identity]bool{}
	var files []*linkage
	for i, l := range read {
		if l == nil {
			continue
		}
		id := identity{l.soname, members[i].Size}
		if l.soname != "" && seen[id] {
			continue
		}
		seen[id] = true
		l.path = members[i].Path
		files = append(files, l)
	}
	return files, nil
}
