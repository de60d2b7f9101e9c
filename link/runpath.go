package link

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/cuthin/cuthin/internal/binfmt/elf"
	"github.com/cuthin/cuthin/internal/build/steps"
	"github.com/cuthin/cuthin/internal/safefile"
)

// publishLibrary returns the step that copies a linked library to the output folder.
// The copy searches no folder of this machine that the project did not name. Such
// folders come from conda's compilers, from wrappers such as mpicxx, and from LD_RUN_PATH.
func (u *unit) publishLibrary(from, to string) steps.Step {
	asked := u.askedFolders()
	var advice []string
	step := steps.Copy(u.project.Dir, from, to)
	plainCopy := step.Func
	step.Key = fmt.Sprintf("%q", asked)
	step.Advise = func(string) []string { return advice }
	step.Func = func(ctx context.Context) error {
		file, info, err := safefile.Open(u.resolve(from))
		if err != nil {
			return err
		}
		defer file.Close()
		library, err := elf.Open(file, info.Size())
		if err != nil {
			return err
		}
		folders, err := library.RunPath()
		if err != nil {
			return err
		}
		kept, dropped := elf.SortRunPath(folders, asked)
		if len(dropped) == 0 {
			return plainCopy(ctx)
		}
		advice = []string{fmt.Sprintf("%s will not look for libraries in %s, which the compiler, conda, pkg-config or LD_RUN_PATH added; "+
			"if it must, name that in rpath", path.Base(to), strings.Join(dropped, " or "))}
		cleaned, err := library.WithRunPath(kept)
		if err != nil {
			return fmt.Errorf("%w; use a compiler that adds no -rpath, or name its folders in rpath", err)
		}
		return safefile.File{Path: u.resolve(to), Mode: info.Mode().Perm()}.WriteFrom(ctx, cleaned)
	}
	return step
}

// askedFolders returns the folders that rpath, link_flags and LDFLAGS name for the run path.
func (u *unit) askedFolders() (folders []string) {
	words, _ := steps.FlagWords(u.project.Dir, u.LinkFlags)
	for _, list := range slices.Concat(u.RPath, steps.OptionValues(words, "-rpath", "--rpath", "-R")) {
		folders = append(folders, strings.Split(list, ":")...)
	}
	return append(folders, u.outsideRunPath()...)
}
