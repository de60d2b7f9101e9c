package thin

import (
	"errors"

	"github.com/cuthin/cuthin/internal/binfmt/elf"
	"github.com/cuthin/cuthin/internal/device/scan"
	"github.com/cuthin/cuthin/internal/splice"
)

func (p *planner) linkedELF(f *scan.File, change splice.Change) (*splice.Plan, error) {
	free, err := f.ELF.SpareExports(change.Free)
	if err != nil {
		return nil, err
	}
	exported := sizeOfSpans(change.Free) - sizeOfSpans(free)
	p.freed -= exported
	if exported >= noticeable {
		p.remark("%d bytes of freed space stay as zeros, in arrays that the file exports; hide their symbols to save it", exported)
	}
	change.Free = free

	out, err := p.rewriteELF(f, change)
	if errors.Is(err, elf.ErrNoRoom) && p.Precompile != nil {
		return nil, &OptionError{"Precompile", err}
	}
	if err != nil {
		return nil, err
	}
	rewritten, err := elf.Open(out, out.Size())
	if err != nil {
		return nil, err
	}
	if f.ELF.LosesDebugFile(rewritten) {
		text := "elfutils will misread a separate debug file of the original, if there is one; thin first, then split off the debug file"
		p.remarks = append(p.remarks, Notice{Kind: NoticeDebugFile, Text: text})
	}
	return out, nil
}

// notePages notes a file whose large pages are why freed space stays in it, as on arm64.
func (p *planner) notePages(f *scan.File, free []splice.Span) {
	if f.ELF == nil {
		return
	}
	page, err := f.ELF.PageSize()
	if err != nil || page <= smallPage {
		return
	}
	// The file's own tables may take their room from one more page.
	inPartsOfPages := page
	for _, s := range free {
		inPartsOfPages += s.Size % page
	}
	if p.uncut <= int64(inPartsOfPages) {
		p.largePage = int64(page)
	}
}

func sizeOfSpans(spans []splice.Span) (size int64) {
	for _, s := range spans {
		size += int64(s.Size)
	}
	return size
}
