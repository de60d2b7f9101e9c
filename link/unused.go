package link

import (
	"context"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/cuthin/cuthin/internal/build/object"
	"github.com/cuthin/cuthin/internal/build/steps"
	"github.com/cuthin/cuthin/internal/safefile"
)

// The linker can drop the sections that no export and no constructor reaches. Device code is
// always reached, from the constructors that register it. But a section may also be found by
// its name, by a program that reads the file. So sections are dropped only if all of these hold:
//
//   - No object has a section with a name of its own, as a table of plugins would.
//   - The linker is GNU ld with its own script, to which keepKernelLists can be added.
//   - The build is not for a debugger, from which any function may be called.

// keepKernelLists keeps the lists of the kernels that the host launches. Nothing
// refers to them, but cuthin check reads them to tell what a device link lost.
const keepKernelLists = `SECTIONS {
  .nvHRKE : { KEEP(*(.nvHRKE)) }
  .nvHRKI : { KEEP(*(.nvHRKI)) }
} INSERT AFTER .rodata;
`

// changesLinker matches the flags that choose another linker, or give it a script.
var changesLinker = regexp.MustCompile(`(^|,)(-fuse-ld|--ld-path|-B|-d?T|--?script|--?default-script|@)`)

// mayDropUnused reports what can be told before anything is compiled.
func (u *unit) mayDropUnused() bool {
	return !u.tools.windows && !u.project.Debug && !slices.ContainsFunc(u.allLinkFlags(), changesLinker.MatchString)
}

// addUnusedOptions plans a file of options that drops unused sections if that
// is safe. It returns the linker's arguments, and the files that they name.
func (u *unit) addUnusedOptions() (args, files []string) {
	if !u.mayDropUnused() {
		return nil, nil
	}
	options, script := u.dir+"/unused.rsp", u.dir+"/unused.ld"
	inputs := slices.Concat(u.compiled, u.Objects, u.foreignArchives())
	u.add(steps.Write(u.project.Dir, script, []byte(keepKernelLists)), steps.Step{
		Label: "choose what to drop from " + u.Name, Inputs: inputs, Outputs: []string{options},
		Key: fmt.Sprint(u.identity, u.tools.linkerFlags, steps.Identity(u.tools.linker)),
		Func: func(ctx context.Context) error {
			text := "--no-gc-sections\n"
			if u.tools.linksWithGNU(ctx) && u.haveOnlyUsualSections(inputs) {
				text = "--gc-sections\n-T \"" + script + "\"\n"
			}
			if err := ctx.Err(); err != nil {
				return err
			}
			return safefile.WriteFile(u.resolve(options), []byte(text), 0o644)
		},
	})
	return []string{"-Wl,@" + options}, []string{options, script}
}

// foreignArchives returns the static libraries of Libs that are not NVIDIA's.
func (u *unit) foreignArchives() (archives []string) {
	for _, name := range u.Libs {
		found := u.findLib(u.libFiles(name)...)
		if u.project.library(name) == nil && path.Ext(found) == ".a" && cudaLibraryOf(name) == "" {
			archives = append(archives, found)
		}
	}
	return archives
}

// haveOnlyUsualSections is false too for a file that cannot be read. The link says what is wrong with that.
func (u *unit) haveOnlyUsualSections(files []string) bool {
	objects, err := u.readObjects(files)
	return err == nil && !slices.ContainsFunc(objects, func(o object.Object) bool { return o.OwnSections })
}

func (t *Toolchain) linksWithGNU(ctx context.Context) bool {
	version, _ := steps.Command(ctx, t.host, append(slices.Clone(t.linkerFlags), "-Wl,--version")...).Output()
	return strings.HasPrefix(string(version), "GNU ld ")
}
