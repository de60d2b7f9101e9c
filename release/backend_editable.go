package release

import (
	"bytes"
	"context"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/cuthin/cuthin/internal/pack/wheel"
	"github.com/cuthin/cuthin/internal/pack/zip"
	"github.com/cuthin/cuthin/templates"
)

// sharedLibrary matches the files that a built library may look for in its own folder.
var sharedLibrary = regexp.MustCompile(`(?i)\.(dll|so(\.\d+)*)$`)

// makeEditable takes the files of package_dir out of a packed wheel. In their place
// it puts a finder, which Python imports as it starts, since a .pth file names it.
func (p *wheelPacker) makeEditable(ctx context.Context, packed *wheel.Wheel) error {
	if p.table.Dir == "" {
		return nil
	}
	live := map[string]bool{}
	for _, f := range p.table.Files {
		live[p.member(f.Path)] = !sharedLibrary.MatchString(f.Path)
	}
	packed.Files = slices.DeleteFunc(packed.Files, func(f zip.Entry) bool { return live[f.Name] })

	finder, err := templates.EditableFinder(strings.ReplaceAll(p.table.Package, "/", "."), p.table.Dir)
	if err != nil {
		return err
	}
	module := "_" + strings.ReplaceAll(packed.Name.Project, "-", "_") + "_editable"
	for _, file := range []struct {
		name string
		text []byte
	}{
		{module + ".pth", []byte("import " + module + "\n")},
		{module + ".py", finder},
	} {
		content, err := wheel.Deflate(ctx, p.spool, bytes.NewReader(file.text))
		if err != nil {
			return err
		}
		packed.Files = append(packed.Files, zip.NewEntry(file.name, content, false, zip.TimeOf(time.Time{})))
	}
	return nil
}
