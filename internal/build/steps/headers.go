package steps

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// A compiler lists the headers that it read, but not the places where it looked
// and found none. Those are worked out here, from the names that the files
// mention and the folders that are searched. A place too many costs at worst a
// needless compile, so neither #if nor the order of the folders is regarded.

// A HeaderSearch knows where one compiler looks for headers. It serves one run.
type HeaderSearch struct {
	dir     string
	builtIn func() []string
	scanned map[string]mentions
}

// NewHeaderSearch takes the runner's folder, and a command such as {"g++", "-x", "c++"}
// that is asked for the compiler's own folders. It may be nil.
func NewHeaderSearch(dir string, compiler []string) *HeaderSearch {
	builtIn := sync.OnceValue(func() []string { return builtInFolders(dir, compiler) })
	return &HeaderSearch{dir: dir, builtIn: builtIn, scanned: map[string]mentions{}}
}

var listedFolder = regexp.MustCompile(`(?m)^ignoring nonexistent directory "(.+)"$|^ (\S.*)$`)

func builtInFolders(dir string, compiler []string) []string {
	var folders []string
	for _, variable := range []string{"CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "INCLUDE"} {
		folders = append(folders, filepath.SplitList(os.Getenv(variable))...)
	}
	if compiler == nil {
		return folders
	}
	cmd := Command(context.Background(), compiler[0], slices.Concat(compiler[1:], []string{"-E", "-v", os.DevNull})...)
	cmd.Dir = dir
	cmd.Env = append(cmd.Environ(), "LC_ALL=C")
	printed, _ := cmd.CombinedOutput() // the same compiler has just worked
	for _, m := range listedFolder.FindAllStringSubmatch(string(printed), -1) {
		if !strings.Contains(m[2], " -") { // not a command
			folders = append(folders, m[1]+m[2])
		}
	}
	return folders
}

// Discover returns a [Step.Discover] for a compile with these flags.
func (h *HeaderSearch) Discover(flags []string) func(listed []string) (read, sought []string) {
	return func(listed []string) (read, sought []string) {
		words, optionFiles := FlagWords(h.dir, flags)
		folders := OptionValues(words, "-I", "/I", "-isystem", "-iquote", "-idirafter", "--include-path", "--system-include",
			"--include-directory")
		folders = append(folders, h.builtIn()...)

		// A name in a macro or a flag may be included from anywhere.
		loose := OptionValues(words, "-include", "--include", "--pre-include", "-imacros", "/FI")
		for _, define := range OptionValues(flags, "-D") {
			_, value, _ := strings.Cut(define, "=")
			loose = append(loose, scanMentions([]byte("#define X "+strings.ReplaceAll(value, `\`, ""))).inMacros...)
		}
		anywhere := []string{"."}
		var names []string
		for _, file := range listed {
			m := h.scan(file)
			names = append(names, m.included...)
			loose = append(loose, m.inMacros...)
			sought = append(sought, Places([]string{filepath.Dir(file)}, m.quoted)...)
			if m.computed {
				anywhere = append(anywhere, filepath.Dir(file))
			}
		}
		// A name that macros paste together shows only in the path that was found.
		below := namesBelow(folders, listed)
		spelled := map[string]bool{}
		for _, name := range names {
			spelled[name] = true
		}
		loose = append(loose, slices.DeleteFunc(below, func(name string) bool { return spelled[name] })...)
		return optionFiles, slices.Concat(sought, Places(folders, append(names, loose...)), Places(anywhere, loose))
	}
}

// namesBelow returns the paths of the files from each folder that holds them.
func namesBelow(folders, files []string) (names []string) {
	for _, folder := range folders {
		prefix := filepath.Clean(folder) + string(filepath.Separator)
		for _, file := range files {
			if name, ok := strings.CutPrefix(filepath.Clean(file), prefix); ok {
				names = append(names, name)
			} else if filepath.Clean(folder) == "." && filepath.IsLocal(file) {
				names = append(names, file)
			}
		}
	}
	return names
}

// mentions are the headers that one file names.
type mentions struct {
	included []string // by #include or __has_include
	quoted   []string // those of them that are first sought beside the file
	inMacros []string // values of macros that look like a header's name
	computed bool     // whether a macro gives the name of one
}

var (
	includeLine = regexp.MustCompile(`^#\s*(?:include(?:_next)?|import|embed)\b\s*(?:/\*.*?\*/\s*)?("[^"]+"|<[^>]+>|)`)
	hasInclude  = regexp.MustCompile(`(?i:has_include\w*)\s*\(\s*("[^"]+"|<[^>]+>|)`)
	macroHeader = regexp.MustCompile(`^#\s*define\s+\w+\s+["<]([\w./+-]+)[">]`)
)

func (h *HeaderSearch) scan(file string) mentions {
	m, ok := h.scanned[file]
	if !ok {
		text, _ := os.ReadFile(Resolve(h.dir, file)) // the runner notices a file that has gone
		m = scanMentions(text)
		h.scanned[file] = m
	}
	return m
}

func scanMentions(text []byte) (m mentions) {
	text = bytes.TrimPrefix(text, []byte("\ufeff"))
	for line := range strings.Lines(depfileJoins.Replace(string(text))) {
		line = strings.TrimSpace(line)
		if !strings.HasPrefix(line, "#") {
			continue
		}
		found := includeLine.FindAllStringSubmatch(line, 1)
		if strings.Contains(line, "has_include") || strings.Contains(line, "HAS_INCLUDE") {
			found = append(found, hasInclude.FindAllStringSubmatch(line, -1)...)
		}
		for _, match := range found {
			if match[1] == "" {
				m.computed = true
				continue
			}
			name := match[1][1 : len(match[1])-1]
			m.included = append(m.included, name)
			if match[1][0] == '"' {
				m.quoted = append(m.quoted, name)
			}
		}
		if strings.ContainsAny(line, `"<`) {
			if match := macroHeader.FindStringSubmatch(line); match != nil {
				m.inMacros = append(m.inMacros, match[1])
			}
		}
	}
	return m
}
