package link

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/build/object"
	"github.com/cuthin/cuthin/internal/build/steps"
	"github.com/cuthin/cuthin/internal/safefile"
)

// Linkers keep one copy of a template's instance or an inline function, and take
// the copies to be the same. Between files with different settings they are not:
// one may use fast math, or have no code for the GPU. Two linkers must be stopped:
//
//   - nvlink merges kernels and device functions. Where it would merge two that
//     differ, the files get a device link each (copies_device.go).
//   - The host's linker merges a kernel's handle, and the functions that launch it.
//     Those get another name in all but one set of files (copies_host.go).
//
// Where that would change what the program means, the build fails.

// A batch is those files of a library that were compiled with the same settings.
// Nobody knows the settings of prebuilt files, so they are never in a batch with sources.
type batch struct {
	settings string
	files    []string // objects and archives
	readable []string // the same device code, but not as LTO IR
	arch     fatbin.List
	linked   bool // it goes through a device link
	system   bool // it is the archives of Libs, which cannot be renamed

	code object.DeviceCode
	link int // which of the device links of its architectures takes it
}

// A separation is what must be planned so that each batch keeps its own copies.
// It is known only after the compiles, so a plan starts from that of the last build.
type separation struct {
	Links   map[string]int `json:",omitempty"` // the device link of each file, if not the first
	Renamed map[string]int `json:",omitempty"` // the batch of each file in which symbols are renamed
	// SelfContained holds the files whose device link can do without the device runtime, where two links might take it.
	SelfContained map[string]bool `json:",omitempty"`
}

// errReplan says that the plan went by a separation that no longer holds.
var errReplan = errors.New("the sources changed during the build; build again")

// batches returns the batches that may have device code, the prebuilt ones first.
func (u *unit) batches(parts []*part) (all []*batch) {
	var libs deviceLink
	u.addStaticLibs(&libs)
	if len(libs.checked) > 0 {
		all = append(all, &batch{files: libs.checked, readable: libs.checked, arch: parts[0].arch, linked: true, system: true})
	}
	for _, p := range parts {
		if len(p.Objects) > 0 {
			all = append(all, &batch{files: p.Objects, readable: p.Objects, arch: p.arch, linked: true})
		}
	}
	for _, p := range parts {
		if !slices.ContainsFunc(p.Sources, func(source string) bool { return p.group.languageOf(source) == langCUDA }) {
			continue
		}
		settings := steps.Quote(p.cudaArgs()...)
		at := slices.IndexFunc(all, func(b *batch) bool { return b.settings == settings })
		if at < 0 {
			at = len(all)
			all = append(all, &batch{settings: settings, arch: p.arch, linked: p.group.relocatable()})
		}
		p.batch = all[at]
	}
	return all
}

// meets reports whether another of the batches may share b's device link.
func (b *batch) meets(all []*batch) bool {
	return b.linked && slices.ContainsFunc(all, func(o *batch) bool { return o != b && o.linked && slices.Equal(o.arch, b.arch) })
}

// addReadable gives each batch its objects. LTO IR cannot be compared, so such sources are compiled again without LTO.
func (u *unit) addReadable(parts []*part, batches []*batch) {
	for _, p := range parts {
		if p.batch == nil {
			continue
		}
		plain := *p
		plain.Plan = new(*p.Plan) // keeps the compile out of compile_commands.json
		plain.compiling = nil
		plain.device = nil
		if p.LTO && p.batch.meets(batches) {
			plain.LTO = false
			plain.dir += "/no-lto"
		}
		for _, source := range p.Sources {
			p.batch.files = append(p.batch.files, p.objectOf(source))
			if p.group.languageOf(source) != langCUDA {
				continue
			}
			p.batch.readable = append(p.batch.readable, plain.objectOf(source))
			if plain.LTO != p.LTO {
				step := plain.compile(source)
				step.Label += " without LTO, to compare it"
				step.Advise = nil
				u.add(step)
			}
		}
	}
}

// addComparison plans the step that works out the separation. Both links wait for it.
func (u *unit) addComparison(parts []*part, batches []*batch) {
	u.addReadable(parts, batches)
	verdict := u.dir + "/copies.json"
	planned, _ := os.ReadFile(u.resolve(verdict))
	if json.Unmarshal(planned, &u.separation) != nil {
		u.separation = separation{} // a first build expects no clash
	}
	planned, _ = json.Marshal(u.separation)
	u.compared = []string{verdict}

	step := steps.Step{Label: "compare the kernels of " + u.Name, Outputs: []string{verdict}, Key: string(planned)}
	for i, b := range batches {
		step.Inputs = slices.Concat(step.Inputs, b.files, b.readable)
		step.Outputs = append(step.Outputs, u.renamesFile(i))
		step.Key += fmt.Sprintln(b.files, b.arch, b.linked, b.system)
	}
	step.Func = func(context.Context) error {
		found, err := u.separate(batches)
		if err != nil {
			return err
		}
		text, _ := json.Marshal(found)
		if err := safefile.WriteFile(u.resolve(verdict), text, 0o644); err != nil {
			return err
		}
		if !bytes.Equal(text, planned) {
			return errReplan
		}
		return nil
	}
	u.add(step)
}

func (u *unit) renamesFile(batch int) string { return fmt.Sprintf("%s/copies-%d.txt", u.dir, batch) }

// separate reads the objects, and writes each batch's new names as objcopy takes them.
func (u *unit) separate(planned []*batch) (s separation, err error) {
	var batches []*batch
	contested := contestRuntime(planned)
	for _, b := range planned {
		read := *b
		batches = append(batches, &read)
		if !u.tools.windows && !b.meets(planned) && !(contested && b.linked) {
			continue
		}
		for _, file := range b.readable {
			if err := read.code.Add(u.resolve(file), file, u.tools.windows); err != nil {
				return s, err
			}
		}
	}
	if u.tools.windows {
		if err := refuseSharedKernels(batches); err != nil {
			return s, err
		}
	}
	if err := separateDeviceLinks(batches); err != nil {
		return s, err
	}
	hosts, err := u.renameLaunchers(batches)
	if err != nil {
		return s, err
	}
	s = separation{Links: map[string]int{}, Renamed: map[string]int{}, SelfContained: map[string]bool{}}
	for i, b := range batches {
		selfContained := contested && b.linked && outsideNeed(b, b.linkable(batches)) == ""
		for _, file := range b.files {
			if selfContained {
				s.SelfContained[file] = true
			}
			if b.link != 0 {
				s.Links[file] = b.link
			}
			if hosts[i].mentionsRenamed(file) {
				s.Renamed[file] = i
			}
		}
		if err := safefile.WriteFile(u.resolve(u.renamesFile(i)), hosts[i].renamesText(), 0o644); err != nil {
			return s, err
		}
	}
	return s, nil
}

// addRenames plans a renamed copy of each file that needs one, and returns what the host's linker gets.
func (u *unit) addRenames(files []string) []string {
	files = slices.Clone(files)
	for i, file := range files {
		batch, ok := u.separation.Renamed[file]
		if !ok {
			continue
		}
		names := u.renamesFile(batch)
		files[i] = fmt.Sprintf("%s/renamed/%08x/%s", u.dir, u.seed(file), path.Base(file))
		objcopy := u.tools.objcopy()
		u.add(steps.Step{
			Label:   "rename the kernels of " + strings.TrimPrefix(file, u.dir+"/objects/"),
			Args:    []string{objcopy, "--enable-deterministic-archives", "--redefine-syms=" + names, file, files[i]},
			Inputs:  slices.Concat([]string{file, names}, u.compared),
			Outputs: []string{files[i]},
			Key:     steps.Identity(objcopy),
		})
	}
	return files
}

// objcopy returns the program of binutils, which conda puts beside its compiler under the same prefix.
func (t *Toolchain) objcopy() string {
	prefix := t.host[:strings.LastIndexAny(t.host, "-/")+1]
	if t.cross {
		return cmp.Or(lookPath(arm64Prefix+"objcopy", prefix+"objcopy", "llvm-objcopy"), arm64Prefix+"objcopy")
	}
	return cmp.Or(lookPath(prefix+"objcopy", "objcopy", "llvm-objcopy"), "objcopy")
}
