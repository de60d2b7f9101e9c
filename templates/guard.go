package templates

import (
	"bytes"
	_ "embed"
	"errors"
	"regexp"
	"strconv"
	"strings"

	"github.com/cuthin/cuthin/fatbin"
)

var (
	//go:embed guard.py.tmpl
	guardText string
	//go:embed loader_extras.py.tmpl
	standInText string
)

// A Guard describes the module that stops a thinned wheel's import on the wrong GPU.
type Guard struct {
	// Project and Version are those of the wheel that was split.
	Project, Version string
	// Style is that of the wheels' names: local, name or variant.
	Style string
	// Wheels are those that the guard may advise. Each Path is an extra in the name style, and else a version.
	Wheels []LoaderVariant
	// Own is the Path of the guard's own wheel.
	Own string
	// Lost reports whether a GPU lost kernels.
	Lost func(gpu fatbin.Arch) bool
}

// GuardPrefix starts the name of every guard's module.
const GuardPrefix = "_cuthin_guard_"

// GuardModule returns the name of a project's guard, which lies at the top of its wheel.
func GuardModule(project string) string {
	return GuardPrefix + strings.ToLower(notInIdentifier.ReplaceAllString(project, "_"))
}

// Python renders the guard as a typed module.
func (g Guard) Python() ([]byte, error) {
	return Loader{Name: g.Project, Variants: g.Wheels}.render(guardText, strconv.QuoteToASCII, map[string]any{
		"Version": g.Version,
		"Style":   g.Style,
		"Own":     g.Own,
		"Lost":    gpuSpans(g.Lost),
	})
}

var lostLine = regexp.MustCompile(`(?m)^_LOST: .* = (.*)$`)

// ReadGuard is the reverse of [Guard.Python]. It refuses any text that is not exactly what that renders.
// So once a release has written guards, a changed template must leave the earlier one here to be read.
func ReadGuard(text []byte) (Guard, error) {
	g := Guard{
		Project: constant(text, "_NAME"),
		Version: constant(text, "_VERSION"),
		Style:   constant(text, "_STYLE"),
		Own:     constant(text, "_OWN"),
	}
	_, g.Wheels = CutVariants(text)
	var lost []byte
	if m := lostLine.FindSubmatch(text); m != nil {
		lost = m[1]
	}
	g.Lost = readSpans(lost)
	again, err := g.Python()
	if err != nil || !bytes.Equal(again, text) {
		return Guard{}, errors.New("it is not a guard as cuthin writes one")
	}
	return g, nil
}

// A StandIn describes the module that takes a package's place until the wheel of some GPU is installed.
type StandIn struct {
	Project, Version string
	// Extras has the wheels to advise. Each Path is an extra.
	Extras []LoaderVariant
	// GPUVersions has the version of the project with the code that each extra installs.
	GPUVersions map[string]string
}

// Python renders the stand-in. Importing it fails, with the command that suits the visible GPUs.
func (s StandIn) Python() ([]byte, error) {
	return Loader{Name: s.Project, Variants: s.Extras}.render(standInText, strconv.QuoteToASCII, map[string]any{
		"Version":     s.Version,
		"GPUVersions": s.GPUVersions,
	})
}
