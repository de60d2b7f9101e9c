package thin

import (
	"fmt"
	"maps"
	"slices"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/device/scan"
	"github.com/cuthin/cuthin/internal/phrase"
	"github.com/cuthin/cuthin/internal/splice"
)

// A Notice is something that a user should be told, and that is no failure.
type Notice struct {
	// Kind is empty unless a program could act on the notice.
	Kind NoticeKind
	// Path is the file that the notice is about, where there are several.
	Path string
	// Text is a sentence whose wording may change.
	Text string
	// Size is the number of bytes at stake, for the kinds that say so.
	Size int64
	// Minor is set if the notice asks nothing of the user, and changes nothing that they expect.
	Minor bool
}

// A NoticeKind tells notices apart. Other packages add their own.
type NoticeKind string

const (
	// NoticeDeep says that [Options.Deep] would save up to Size bytes more.
	NoticeDeep NoticeKind = "deep"
	// NoticeLinkFirst says that an object holds code which only [Options.Deep] can remove, once it is linked.
	NoticeLinkFirst NoticeKind = "link-first"
	// NoticeStrip says that [Options.Strip] would save about Size bytes, over a fifth of the variant.
	NoticeStrip NoticeKind = "strip"
	// NoticeZeros says that Size bytes of freed space stay in the variant. It is about the output, and not the input.
	NoticeZeros NoticeKind = "zeros"
	// NoticeCompress says the same of [Options.Compress] with [fatbin.Zstd].
	NoticeCompress NoticeKind = "compress"
	// NoticeEmptied says that some fatbins had no code for the GPUs, and are now empty.
	NoticeEmptied NoticeKind = "emptied"
	// NoticeOtherPTX says that the PTX which a target names is missing, and that [Options.KeepPTX] would keep other PTX.
	NoticeOtherPTX NoticeKind = "other-ptx"
	// NoticeDebugFile says that a separate debug file of the original may not suit the variant.
	NoticeDebugFile NoticeKind = "debug-file"
	// NoticeFailure is one file's error, in a job that ends with another.
	NoticeFailure NoticeKind = "failure"
)

// String returns the notice's text, after its path if it has one.
func (n Notice) String() string {
	if n.Path == "" {
		return n.Text
	}
	return phrase.Name(n.Path) + ": " + n.Text
}

// A tally is what planning noticed. The sizes are of code that no target needs.
type tally struct {
	needsDeep int64 // left because Deep is off
	needsLink int64 // left because an object cannot have a gap
	frozen    int64
	freed     int64
	uncut     int64 // of freed, still in the file as zeros
	largePage int64 // the size of a page, if that is why
	stripped  int64 // symbols and debug sections that went

	emptied   int            // fatbins that lose all their kernels
	spared    int            // fatbins that stay whole, as part of something that the host embeds
	leftAsPTX map[string]int // fatbins, by reason
	zstd      bool           // an entry became zstd
	raw       splice.Plan    // the entries that stay and that zstd could shrink
	remarks   []Notice
}

// remark adds a notice about the host's part of the file.
func (t *tally) remark(format string, args ...any) {
	t.remarks = append(t.remarks, Notice{Text: fmt.Sprintf(format, args...)})
}

// aside is remark for a minor notice.
func (t *tally) aside(format string, args ...any) {
	t.remarks = append(t.remarks, Notice{Text: fmt.Sprintf(format, args...), Minor: true})
}

const emptiedEarlier = "an earlier run of thinning or pruning emptied all its fatbins; start again from the original file"

func (p *planner) count(d *draft) {
	// In a linked file, the result of the device link stands for its inputs.
	holdsKernels := !d.fatbin.Idle && !(d.file.Linked() && d.region.Role == scan.Relocatable)
	if holdsKernels && len(d.entries) == 0 && len(d.fatbin.Entries) > 0 {
		p.emptied++
	}
	jits := func(gpu fatbin.Arch) bool {
		entries := headersOf(d.entries)
		return slices.ContainsFunc(fatbin.Loads(entries, gpu), func(i int) bool { return entries[i].Kind == fatbin.PTX })
	}
	if d.leftAsPTX != "" && p.Precompile != nil && slices.ContainsFunc(p.Targets.GPUs(), jits) {
		if p.leftAsPTX == nil {
			p.leftAsPTX = map[string]int{}
		}
		p.leftAsPTX[d.leftAsPTX]++
	}
	p.zstd = p.zstd || p.Compress == fatbin.Zstd && slices.ContainsFunc(d.entries, func(e entry) bool { return e.recoded != nil })
}

// Less than this is not worth a line.
const noticeable = 64 << 10

func (t *tally) keepsZeros() bool { return t.uncut >= max(noticeable, t.freed/20) }

// smallPage is the size of a page on x86-64.
const smallPage = 4 << 10

// zerosNotice says why freed space stays. For a variant that large pages keep from shrinking at all, a little is worth a line.
func (t *tally) zerosNotice() []Notice {
	why := "it lies in more pieces than this file has room to describe"
	if t.largePage > 0 {
		why = fmt.Sprintf("this file must suit pages of %v, and only whole pages can be cut out", phrase.Size(t.largePage))
	}
	nothingCut := t.largePage > 0 && t.uncut >= t.freed && t.freed >= smallPage
	if !t.keepsZeros() && !nothingCut {
		return nil
	}
	size := min(t.uncut, t.freed) // the stamp makes the file a little longer
	return []Notice{{Kind: NoticeZeros, Size: size, Text: fmt.Sprintf("%v of freed space stays as zeros: %s", phrase.Size(size), why)}}
}

// missingPTX warns if the targets name PTX that the input lacks, since whoever names it counts on later GPUs.
func (p *planner) missingPTX(in *Input) []Notice {
	named := slices.DeleteFunc(slices.Clone(p.Targets), func(t fatbin.Target) bool { return !t.PTX })
	if len(named) == 0 || p.KeepPTX || p.Keep != nil || p.Targets.IsAll() || !in.HasDeviceCode() {
		return nil
	}
	has := slices.DeleteFunc(in.Codes(), func(e fatbin.Entry) bool { return e.Kind != fatbin.PTX })
	var missing fatbin.List
	for _, t := range named {
		if !slices.ContainsFunc(has, func(e fatbin.Entry) bool { return e.Arch.Number == t.Arch.Number }) {
			missing = append(missing, fatbin.Target{Arch: t.Arch, PTX: true})
		}
	}
	text := fmt.Sprintf("warning: there is no %s to keep for later GPUs", phrase.And(missing))
	switch {
	case missing == nil:
		return nil
	case len(has) == 0:
		return []Notice{{Text: text + ": it has no PTX at all"}}
	}
	return []Notice{{Kind: NoticeOtherPTX, Text: text + ": its PTX is " + phrase.And(has)}}
}

func (p *planner) notices(in *Input, plan *Plan) (notices []Notice) {
	say := func(when bool, format string, args ...any) {
		if when {
			notices = append(notices, Notice{Text: fmt.Sprintf(format, args...)})
		}
	}
	stranded := func(kind NoticeKind, size int64) {
		if size >= noticeable {
			notices = append(notices, Notice{Kind: kind, Size: size, Text: fmt.Sprintf("%v more lies around fatbins that cannot move", phrase.Size(size))})
		}
	}

	empty, all := in.file.Emptied()
	unthinned := in.Unthinned()
	switch {
	case in.Emptied():
		say(true, emptiedEarlier)
	case in.file.HasDeviceCode():
		say(empty > 0, "%d of %d fatbins were empty already, as after thinning or pruning for another GPU", empty, all)
	case in.HasDeviceCode():
		notices = append(notices, Notice{Kind: NoticeLinkFirst, Text: "the device code lies in data sections, which an object cannot shrink"})
	case len(unthinned) > 0:
	case in.file.Format == scan.ImportLibrary:
		say(true, "this is an import library: it holds no device code, and stays valid for the thinned DLL")
	case p.Strip && (plan.changed || p.AllowUnserved): // it was planned only to be stripped
	default:
		say(true, "there is no device code here, so nothing changes")
	}
	notices = append(notices, unthinned...)
	notices = append(notices, p.missingPTX(in)...)
	// A file of one fatbin is emptied only if the caller allows it, and needs no count.
	if p.emptied > 0 && all > 1 {
		text := fmt.Sprintf("emptied %d of %d fatbins", p.emptied, all)
		if p.Keep == nil {
			text += ", which had no code for " + phrase.And(p.Targets.GPUs())
		}
		notices = append(notices, Notice{Kind: NoticeEmptied, Text: text, Minor: p.Keep == nil})
	}
	say(p.spared > 0, "%d fatbin(s) stay whole, as part of a file or a run of fatbins that the host embeds; thin that before it is embedded", p.spared)
	notices = append(notices, p.remarks...)
	if p.needsDeep >= noticeable {
		stranded(NoticeDeep, p.deepSaving(in.file, plan.Size()))
	}
	stranded(NoticeLinkFirst, p.needsLink)
	if p.frozen > 0 {
		text := fmt.Sprintf("%d bytes of other GPUs' code stay, because the host points into their fatbins", p.frozen)
		notices = append(notices, Notice{Text: text, Minor: p.frozen < noticeable})
	}
	notices = append(notices, p.zerosNotice()...)
	say(p.zstd, "zstd entries need the driver of CUDA 12.4 (550) or newer")
	for _, why := range slices.Sorted(maps.Keys(p.leftAsPTX)) {
		say(true, "the PTX of %d fatbin(s) was not precompiled: %s", p.leftAsPTX[why], why)
	}
	return notices
}
