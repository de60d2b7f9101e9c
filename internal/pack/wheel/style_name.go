package wheel

import (
	"regexp"
	"slices"
	"strings"

	"github.com/cuthin/cuthin/fatbin"
)

// In the name style, each GPU's wheel of blur 1.2 is a version of one project:
// blur-gpu 1.2.80, 1.2.90, and 1.2.999 for the fat one. So an installer replaces
// one with another, and never holds two that own the same files.
//
// Each requires blur==1.2, the plain wheel. That makes pip remove an older blur,
// which has the same files, before it installs these, and not after.

const (
	gpuSuffix = "-gpu"
	// FatMark stands for the wheel that has all the code.
	FatMark   = "fat"
	fatNumber = "999"
)

// Mark returns what stands for a GPU in names, or for the zero value [FatMark]. A local version cannot hold an underscore.
func Mark(gpu fatbin.Arch) string {
	if gpu == (fatbin.Arch{}) {
		return FatMark
	}
	return "sm" + gpu.Short()
}

var (
	releasePart = regexp.MustCompile(`^(\d+!)?\d+(\.\d+)*`)
	lastNumber  = regexp.MustCompile(`\.\d+$`)
)

// numbered returns a version with the mark's number at the end of its release part.
func numbered(version, mark string) string {
	number := digits.FindString(mark)
	if mark == FatMark {
		number = fatNumber
	}
	return releasePart.ReplaceAllString(version, "${0}."+number)
}

func (n Name) requirement() string { return n.Project + "==" + n.Version }

// Origin returns the name that a style marks. That is the wheel's own, unless the name style has marked it before.
func (w *Wheel) Origin(style Style) Name {
	origin := w.Name
	origin.Project = strings.TrimSuffix(origin.Project, gpuSuffix)
	origin.Version = releasePart.ReplaceAllStringFunc(origin.Version, func(release string) string {
		return lastNumber.ReplaceAllString(release, "")
	})
	// Other projects' names end in -gpu too.
	isMarked := origin.Project != w.Name.Project && origin.Version != w.Name.Version &&
		slices.Contains(w.metadata.all("Requires-Dist"), origin.requirement())
	if style == StyleName && isMarked {
		return origin
	}
	return w.Name
}

// Extra returns the plain wheel's extra for a mark. That is the mark, unless the project has its own extra "fat".
func (w *Wheel) Extra(mark string) string {
	isFat := func(extra string) bool { return strings.EqualFold(extra, FatMark) }
	if mark == FatMark && slices.ContainsFunc(w.metadata.all("Provides-Extra"), isFat) {
		return FatMark + gpuSuffix
	}
	return mark
}

// Advice returns how a user asks for the wheel of a mark: by an extra in the name style, and else by a version.
func (w *Wheel) Advice(style Style, mark string) string {
	return w.adviceFor(w.Origin(style), style, mark)
}

func (w *Wheel) adviceFor(origin Name, style Style, mark string) string {
	if style == StyleName {
		return w.Extra(mark)
	}
	return origin.Marked(style, mark).Version
}
