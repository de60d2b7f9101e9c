package thin

import (
	"errors"
	"fmt"

	"github.com/cuthin/cuthin/internal/binfmt/pe"
	"github.com/cuthin/cuthin/internal/device/scan"
	"github.com/cuthin/cuthin/internal/device/stamp"
	"github.com/cuthin/cuthin/internal/splice"
)

func (p *planner) linkedPE(f *scan.File, change splice.Change) (*splice.Plan, error) {
	if f.PE.Signed() {
		if !p.DropSignature {
			return nil, &OptionError{"DropSignature", errors.New("it is signed, and thinning would void the signature")}
		}
		p.remark("the signature was removed; sign the result again")
	}
	note := pe.Note{Section: stamp.PESection, Contents: p.restamp(f, &change)}
	out, err := f.PE.RewriteWithNote(change, note)
	if errors.As(err, new(pe.GrowthError)) {
		return nil, &OptionError{"Precompile", err}
	}
	if err != nil {
		return nil, err
	}
	if f.PE.MovesTail(out.Size()) {
		err = p.allowMovingOverlay(f)
	}
	return out, err
}

// allowMovingOverlay refuses to move appended data that may depend on its place.
func (p *planner) allowMovingOverlay(f *scan.File) error {
	overlay, err := f.PE.Overlay()
	switch {
	case err != nil || overlay.Size == 0:
		return err
	case overlay.Anchor == "":
		p.aside("the %d bytes of appended data (the overlay) moved to a new file offset", overlay.Size)
	case p.MoveOverlay:
		p.remark("the appended data (the overlay) moved to a new file offset, though it %s; correct any such offset", overlay.Anchor)
	default:
		return &OptionError{"MoveOverlay", fmt.Errorf("its appended data (the overlay) %s, and thinning would move it; thin the file before appending the data", overlay.Anchor)}
	}
	return nil
}
