package wheel

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/device/stamp"
	"github.com/cuthin/cuthin/internal/pack"
	"github.com/cuthin/cuthin/templates"
)

// This file and the others named derived_ hold the judge's rules for what splitting
// may do to a wheel, besides thinning its binaries. They read only the two wheels.

// A Derived is a wheel together with the one that it is said to have been made from.
type Derived struct {
	from, to *Wheel
	gpus     []fatbin.Arch
	// style and mark say how the name has changed. They are empty if it has not.
	style Style
	mark  string

	guard, oldGuard templates.Guard
	// guardFile is empty unless the guard is new or has changed.
	guardFile string
	// sites are the files that must have gained the line that imports the guard.
	sites map[string]bool
}

// Derive judges the new wheel's name and generated files. The walks of the result let the judge do the rest.
// gpus are those that the new wheel is to serve.
func Derive(from, to *Wheel, gpus []fatbin.Arch) (*Derived, error) {
	d := &Derived{from: from, to: to, gpus: gpus}
	for _, step := range []func() error{d.judgeName, d.judgeMetadata, d.judgeVariant, d.judgeGuard} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	return d, nil
}

// Before is the [pack.Walk] of the original.
func (d *Derived) Before(_ context.Context, visit func(*pack.Member) error) error {
	sites := map[string]bool{}
	for site := range d.sites {
		sites[commonName(site)] = true
	}
	return d.from.walk(d.from.Name.String(), func(m *pack.Member) error {
		switch {
		case sites[m.Name]:
			m.Reworded = d.judgeLastLine
		case sites[sourceOf(m.Name)]:
			m.Optional = true
		case d.isJudged(m.Name):
			m.Reworded = func(_, _ []byte) error { return nil }
		case strings.HasSuffix(m.Name, "_loader.py"):
			m.Reworded = d.judgeLoader
		}
		return visit(m)
	})
}

// After is the [pack.Walk] of the new wheel.
func (d *Derived) After(_ context.Context, visit func(*pack.Member) error) error {
	return d.to.walk(d.to.Name.String(), func(m *pack.Member) error {
		m.Added = d.isJudged(m.Name)
		return visit(m)
	})
}

// isJudged reports whether [Derive] has judged all of a file.
func (d *Derived) isJudged(name string) bool {
	return name == d.guardFile || name == "*.dist-info/METADATA" || name == "*.dist-info/"+variantFile && d.to.variants != nil
}

var digits = regexp.MustCompile(`\d+`)

// judgeName finds the style and the mark that lead from the one name to the other.
func (d *Derived) judgeName() error {
	from, to := d.from.Name, d.to.Name
	if from == to {
		return nil
	}
	marks := []string{FatMark}
	for _, number := range digits.FindAllString(to.Project+"-"+to.Version+"-"+to.Label, -1) {
		marks = append(marks, "sm"+number)
	}
	for _, d.mark = range marks {
		for _, d.style = range []Style{StyleLocal, StyleName, StyleVariant} {
			if to == d.from.NameFor(d.style, d.mark) {
				return nil
			}
		}
		// Earlier releases gave each GPU a project of its own.
		d.style = ""
		earlier := from
		earlier.Project += "-" + d.mark
		if to == earlier {
			return nil
		}
	}
	return fmt.Errorf("its name is not one that cuthin gives a wheel made from %s", from)
}

func (d *Derived) judgeGuard() error {
	guard, file, err := d.to.Guard()
	oldGuard, oldFile, oldErr := d.from.Guard()
	if err := cmp.Or(err, oldErr); err != nil || file == "" {
		return err
	}
	// cuthin thin leaves the name and the guard as they are.
	if d.style == "" && file == oldFile && d.from.Files[d.from.find(file)].Hash == d.to.Files[d.to.find(file)].Hash {
		return nil
	}
	d.guard, d.oldGuard, d.guardFile = guard, oldGuard, file
	if err := d.judgeAdvice(); err != nil {
		return fmt.Errorf("%s: %w", file, err)
	}
	if oldFile != "" {
		return nil
	}
	if file != templates.GuardModule(guard.Project)+".py" {
		return fmt.Errorf("%s: it is not named for %s", file, guard.Project)
	}
	d.sites, _ = d.from.guardSites()
	return d.judgeSites()
}

// judgeAdvice requires that the guard names only wheels of the same release.
func (d *Derived) judgeAdvice() error {
	g := d.guard
	origin := d.from.Origin(Style(g.Style))
	style := cmp.Or(d.style, Style(g.Style))
	if d.style == "" && d.oldGuard.Project != "" {
		origin.Project, origin.Version, style = d.oldGuard.Project, d.oldGuard.Version, Style(d.oldGuard.Style)
	}
	_, err := ParseStyle(g.Style)
	if err != nil || g.Style != string(style) || g.Project != origin.Project || g.Version != origin.Version {
		return fmt.Errorf("it guards %q %q in the style %q, and not this wheel", g.Project, g.Version, g.Style)
	}
	for _, advised := range g.Wheels {
		if advised.Path != d.from.adviceFor(origin, style, Mark(advised.Arch)) {
			return fmt.Errorf("it advises %q, which is not the wheel for %s", advised.Path, Mark(advised.Arch))
		}
	}
	if d.style != "" && g.Own != d.from.adviceFor(origin, style, d.mark) {
		return fmt.Errorf("it takes its own wheel for %q", g.Own)
	}
	return nil
}

// judgeSites requires that nothing lets an import pass the guard by.
func (d *Derived) judgeSites() error {
	hashes := map[string]string{}
	for _, f := range d.from.Files {
		if d.sites[f.Name] {
			hashes[commonName(f.Name)] = f.Hash
		}
	}
	for _, f := range d.to.Files {
		name := commonName(f.Name)
		if hash, isSite := hashes[name]; isSite && hash == f.Hash {
			return fmt.Errorf("%s: it does not import the guard", f.Name)
		}
		if hashes[sourceOf(name)] != "" {
			return fmt.Errorf("%s: it was compiled without the line that imports the guard", f.Name)
		}
	}
	return nil
}

func (d *Derived) judgeLastLine(before, after []byte) error {
	added, isLonger := bytes.CutPrefix(after, before)
	if len(before) > 0 && before[len(before)-1] != '\n' {
		var startsLine bool
		added, startsLine = bytes.CutPrefix(bytes.TrimPrefix(added, []byte("\r")), []byte("\n"))
		isLonger = isLonger && startsLine
	}
	line := guardLine(d.guardFile)
	if !isLonger || string(added) != line+"\n" && string(added) != line+"\r\n" {
		return errors.New("its contents changed, by more than a last line that imports the guard")
	}
	return nil
}

// judgeLoader lets a generated loader choose the same library for fewer GPUs, so long as the wheel's own are among them.
func (d *Derived) judgeLoader(before, after []byte) error {
	oldCode, was := templates.CutVariants(before)
	newCode, is := templates.CutVariants(after)
	if len(was) != 1 || len(is) != 1 || !bytes.Equal(oldCode, newCode) || was[0].Path != is[0].Path {
		return errors.New("its contents changed, by more than the GPUs that it serves")
	}
	if more := stamp.Where(is[0].Serves).Without(stamp.Where(was[0].Serves)); !more.Empty() {
		return fmt.Errorf("it claims to serve %v, which the original does not", oneOf(more))
	}
	for _, gpu := range d.gpus {
		if gpu == is[0].Arch && was[0].Serves(gpu) && !is[0].Serves(gpu) {
			return fmt.Errorf("it no longer serves %v", gpu)
		}
	}
	return nil
}

// CheckLost holds what the new wheel says of GPUs to what its binaries show:
// that some have lost kernels, and that no others than those possible have.
func (d *Derived) CheckLost(lost, possible stamp.Set) error {
	for _, gpu := range d.claimedGPUs() {
		if lost.Has(gpu) {
			return fmt.Errorf("it is named or labelled for %v, which lost kernels", gpu)
		}
	}
	if d.mark == FatMark && !lost.Empty() {
		return fmt.Errorf("it is named as the fat wheel, and %v lost kernels", oneOf(lost))
	}
	if d.guardFile == "" {
		return nil
	}
	if d.oldGuard.Lost != nil {
		lost = lost.Or(stamp.Where(d.oldGuard.Lost))
	}
	stops := stamp.Where(d.guard.Lost)
	real := stamp.Where(func(gpu fatbin.Arch) bool { return gpu.Number >= 10 })
	if unsaid := lost.And(real).Without(stops); !unsaid.Empty() {
		return fmt.Errorf("%s: it lets %v pass, which lost kernels", d.guardFile, oneOf(unsaid))
	}
	if unharmed := stops.Without(lost.Or(possible)); !unharmed.Empty() {
		return fmt.Errorf("%s: it stops %v, which lost no kernels", d.guardFile, oneOf(unharmed))
	}
	return nil
}

// claimedGPUs returns those that the new name, or the new variant.json, says that the wheel is for.
func (d *Derived) claimedGPUs() (gpus []fatbin.Arch) {
	for _, claim := range append(d.newValues(), d.mark) {
		var gpu fatbin.Arch
		if gpu.UnmarshalText([]byte(strings.TrimSuffix(claim, "_real"))) == nil && !slices.Contains(gpus, gpu) {
			gpus = append(gpus, gpu)
		}
	}
	return gpus
}

// oneOf returns a GPU of a set that is not empty: one that exists, if it can.
func oneOf(gpus stamp.Set) fatbin.Arch { return append(gpus.Known(), gpus.GPUs()...)[0] }
