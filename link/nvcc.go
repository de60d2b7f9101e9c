package link

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/cuthin/cuthin/fatbin"
)

// nvcc is no safe carrier of text (observed with 12.9 and 13.1). It splits a
// value at commas, removes one level of backslashes, and pastes the rest
// between double quotes into a command for a shell. The paths of sources, and
// of the working folder, are pasted as they are. So defines are escaped here
// for both readers, and paths that the shell would act on are refused.

// nvccArgs starts a compile or a device link. Both must get the same architectures.
func (u *unit) nvccArgs(arch fatbin.List, lto bool) []string {
	args := []string{u.tools.nvcc}
	if u.tools.windows {
		args = append(args, u.windowsNvccArgs()...)
	} else {
		if !u.tools.nvccChooses {
			args = append(args, "-ccbin", u.tools.host)
		}
		args = append(args, u.tools.crossArgs...)
		args = append(args, "-Xcompiler", "-fPIC")
	}
	for _, t := range arch {
		var codes []string
		if t.Cubin && lto {
			codes = append(codes, "lto_")
		} else if t.Cubin {
			codes = append(codes, "sm_")
		}
		if t.PTX {
			codes = append(codes, "compute_")
		}
		for _, code := range codes {
			args = append(args, fmt.Sprintf("-gencode=arch=compute_%[1]s,code=%[2]s%[1]s", t.Arch.Short(), code))
		}
	}
	if arch[0].Arch.Number < 75 {
		args = append(args, "-Wno-deprecated-gpu-targets") // else said again for every source
	}
	return args
}

var posixDefine = strings.NewReplacer(`\`, `\\\\`, `,`, `\,`, `"`, `\"`, `$`, `\\$`, "`", "\\\\`")

func (u *unit) nvccPreprocessorArgs() (args []string) {
	for _, dir := range u.IncludeDirs {
		if strings.Contains(dir, ",") {
			dir = `"` + dir + `"`
		}
		args = append(args, "-I"+dir)
	}
	escape := posixDefine.Replace
	if u.tools.windows {
		escape = windowsDefine
	}
	for _, d := range u.Defines {
		args = append(args, "-D"+escape(d))
	}
	return args
}

var (
	// In the working folder's path a plain $ only spoils a name that reproducibleArgs replaces.
	unsafeFolder = regexp.MustCompile("[`\"]|\\$[({]")
	unsafePath   = regexp.MustCompile("[`\"$\\\\\n]")
)

func (p *part) checkPaths() error {
	refuse := func(path, text string) error {
		return fmt.Errorf("the path %s holds %q, which nvcc would hand to a shell; rename or move it", path, text)
	}
	if strings.ContainsAny(p.dir, `,"`) {
		return fmt.Errorf("the linker cannot be given files in %s, whose path holds a comma or a quote; change build_dir", p.dir)
	}
	cuda := slices.DeleteFunc(slices.Clone(p.Sources), func(s string) bool { return p.group.languageOf(s) != langCUDA })
	if len(cuda)+len(p.Objects) == 0 {
		return nil
	}
	inPath, inFolder := unsafePath, unsafeFolder
	if p.tools.windows {
		inPath, inFolder = cmdVariable, cmdVariable
	}
	for _, path := range slices.Concat(cuda, p.Objects, p.IncludeDirs, p.LibDirs, []string{p.dir}) {
		text := inPath.FindString(path)
		if text != "" {
			return refuse(path, text)
		}
	}
	for _, path := range append(cuda, ".") {
		real, err := filepath.EvalSymlinks(p.resolve(path))
		text := inFolder.FindString(real)
		if err == nil && text != "" {
			return refuse(real, text)
		}
	}
	return nil
}
