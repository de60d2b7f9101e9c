package link

import (
	"context"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/cuthin/cuthin/internal/binfmt/ar"
	"github.com/cuthin/cuthin/internal/build/steps"
)

// A link must run again when a file that it read has changed, or when a new
// library would be found before one of them. The host's linker lists what it
// read. nvlink, link.exe and GNU ld before 2.35 cannot, so the flags are read too.

// writtenFile matches the options whose value the linker writes.
var writtenFile = regexp.MustCompile(`^--?(Map|out-implib|dependency-file|print-symbol-counts|why-extract|print-archive-stats|reproduce)(=|$)`)

// discoverLibraries returns the [steps.Step.Discover] of a link that is given the user's flags and
// the library's Libs. listing is where the linker lists what it read, or "".
func (u *unit) discoverLibraries(flags []string, listing string) func([]string) (read, sought []string) {
	return func([]string) (read, sought []string) {
		words, optionFiles := steps.FlagWords(u.project.Dir, flags)
		folders := slices.Concat(u.LibDirs, steps.OptionValues(words, "-L", "--library-path", "/LIBPATH:", "/libpath:"), u.tools.libDirs)
		var libraries []string
		for _, name := range slices.Concat(u.Libs, steps.OptionValues(words, "-l", "--library")) {
			if exact, ok := strings.CutPrefix(name, ":"); ok {
				libraries = append(libraries, exact)
			} else if u.project.library(name) == nil {
				libraries = append(libraries, u.libFiles(name)...)
			}
		}
		named := namedFiles(words)
		if u.tools.windows {
			folders = slices.Concat(folders, []string{"."}, filepath.SplitList(os.Getenv("LIB")))
			libraries = append(libraries, named...)
		} else {
			folders = append(folders, u.systemLibDirs()...)
		}

		read = slices.Concat(optionFiles, named)
		if listing == "" {
			read = append(read, steps.Places(folders, libraries)...)
		}
		written := steps.OptionValues(words, "-Map", "--Map")
		for _, file := range u.readListing(listing) {
			if slices.Contains(written, file) {
				continue // gold lists it too
			}
			read = append(read, file)
			if name := libraryFile.FindStringSubmatch(filepath.Base(file)); name != nil && !strings.HasPrefix(file, u.workDir("")+"/") {
				libraries = append(append(libraries, name[0]), u.libFiles(name[1])...)
			}
		}
		// Some words are no files, and the host's LTO lists temporary ones.
		read = slices.DeleteFunc(read, func(file string) bool {
			info, err := os.Stat(u.resolve(file))
			return err != nil || !info.Mode().IsRegular()
		})
		// A linker script may name a file without a folder.
		folders = append(folders, ".")
		return append(read, u.thinMembers(read)...), steps.Places(folders, libraries)
	}
}

var libraryFile = regexp.MustCompile(`^lib(.+)\.(?:a|so)$`)

// namedFiles returns the words, and the values of options, that may be files to read.
func namedFiles(words []string) (files []string) {
	for i, word := range words {
		if writtenFile.MatchString(word) || i > 0 && writtenFile.FindString(words[i-1]) == words[i-1] {
			continue
		}
		if _, value, ok := strings.Cut(word, "="); ok && strings.HasPrefix(word, "-") {
			word = value
		}
		files = append(files, strings.TrimPrefix(word, "-T"))
	}
	return append(files, steps.OptionValues(words, "/WHOLEARCHIVE:", "/DEFAULTLIB:")...)
}

// readListing reads the empty rules that end a linker's dependency file. They
// have one file to a line, which matters since GNU ld does not escape spaces.
func (u *unit) readListing(listing string) (files []string) {
	if listing == "" {
		return nil
	}
	text, _ := os.ReadFile(u.resolve(listing))
	unescape := strings.NewReplacer(`\ `, " ", `\#`, "#", "$$", "$")
	for line := range strings.Lines(string(text)) {
		if file, ok := strings.CutSuffix(line, ":\n"); ok {
			files = append(files, file, unescape.Replace(file))
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(files)))
}

// thinMembers returns the files that the thin archives among the files stand for.
func (u *unit) thinMembers(files []string) (members []string) {
	for _, file := range files {
		f, err := os.Open(u.resolve(file))
		if err != nil {
			continue
		}
		members = append(members, steps.Places([]string{filepath.Dir(file)}, ar.ThinMembers(f))...)
		f.Close()
	}
	return slices.DeleteFunc(members, func(member string) bool {
		_, err := os.Stat(u.resolve(member))
		return err != nil // so the linker did not need it
	})
}

// systemLibDirs returns the folders that the host compiler and GNU ld add by themselves.
func (u *unit) systemLibDirs() []string {
	folders := append(filepath.SplitList(os.Getenv("LIBRARY_PATH")), "/usr/local/lib", "/usr/local/lib64")
	printed, _ := steps.Command(context.Background(), u.tools.host, "-print-search-dirs").Output()
	lines := strings.Split(strings.TrimSpace(string(printed)), "\n")
	_, list, _ := strings.Cut(lines[len(lines)-1], "=")
	return append(folders, filepath.SplitList(list)...)
}
