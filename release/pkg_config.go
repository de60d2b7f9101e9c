package release

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kballard/go-shellquote"

	"github.com/cuthin/cuthin/internal/build/manifest"
)

// findPackages completes the libraries and programs that have pkg_config, before their commands are planned.
func (p *project) findPackages(ctx context.Context) error {
	for _, l := range p.Built() {
		if len(l.PkgConfig) == 0 {
			continue
		}
		compile, err := p.askPkgConfig(ctx, "--cflags", l.PkgConfig)
		var libs []string
		if err == nil {
			libs, err = p.askPkgConfig(ctx, "--libs", l.PkgConfig)
		}
		if err != nil && p.dryRun {
			p.notice(fmt.Sprintf("the commands of %s lack the flags of its packages: %v", l.Name, err))
		} else if err != nil {
			return l.At("pkg_config", err)
		}
		l.Packages.CPP = compile
		p.addPackageLibs(l, libs)
	}
	return nil
}

// addPackageLibs treats a plain list of folders and libraries as if the manifest had it, so
// that an archive's device code is linked. With other flags among them, order may matter.
func (p *project) addPackageLibs(l *manifest.Library, words []string) {
	isSpecial := func(word string) bool {
		name, isLibrary := strings.CutPrefix(word, "-l")
		isOurs := slices.ContainsFunc(p.Libraries, func(own manifest.Library) bool { return own.Name == name })
		isPlain := isLibrary && name != "" && name[0] != ':' && !isOurs
		return !isPlain && !strings.HasPrefix(word, "-L")
	}
	// The runtime and the threads library are always linked, and cudart says how.
	words = slices.DeleteFunc(words, func(word string) bool {
		return word == "-lcudart" || word == "-lcudart_static" || word == "-pthread"
	})
	if slices.ContainsFunc(words, isSpecial) {
		l.Packages.LD = words
		return
	}
	for _, word := range words {
		if folder, ok := strings.CutPrefix(word, "-L"); ok {
			l.LibDirs = append(l.LibDirs, folder)
		} else {
			l.Libs = append(l.Libs, word[len("-l"):])
		}
	}
}

// askPkgConfig returns the flags of packages, each folder absolute and in one word with its option.
func (p *project) askPkgConfig(ctx context.Context, question string, packages []string) (flags []string, err error) {
	var complaint bytes.Buffer
	program := "pkg-config"
	if p.arm64 {
		program = "aarch64-linux-gnu-pkg-config" // the plain one would name this machine's libraries
	}
	cmd := exec.CommandContext(ctx, cmp.Or(os.Getenv("PKG_CONFIG"), program), append([]string{"--print-errors", question}, packages...)...)
	cmd.Stderr = &complaint
	answer, err := cmd.Output()
	if _, refused := errors.AsType[*exec.ExitError](err); refused {
		return nil, fmt.Errorf("pkg-config cannot supply %s; install its development files, or add the folder of its .pc file to PKG_CONFIG_PATH. It says: %s",
			strings.Join(packages, ", "), strings.Join(strings.Fields(complaint.String()), " "))
	} else if err != nil {
		return nil, fmt.Errorf("pkg-config cannot be run (%w); install it, or name it in PKG_CONFIG", err)
	}
	words, err := shellquote.Split(string(answer))
	if err != nil {
		return nil, fmt.Errorf("the answer of pkg-config cannot be split into words (%w): %s", err, answer)
	}
	for i := 0; i < len(words); i++ {
		word := words[i]
		if (word == "-I" || word == "-L") && i+1 < len(words) {
			i++
			word += words[i]
		}
		// A relative PKG_CONFIG_PATH gives folders that lead from here, and not from the manifest.
		if (strings.HasPrefix(word, "-I") || strings.HasPrefix(word, "-L")) && !filepath.IsAbs(word[2:]) {
			folder, err := filepath.Abs(word[2:])
			if err != nil {
				return nil, err
			}
			word = word[:2] + folder
		}
		flags = append(flags, word)
	}
	return flags, nil
}
