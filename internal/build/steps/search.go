package steps

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

var (
	// passedOn matches the options whose value is a list of another tool's options.
	passedOn   = regexp.MustCompile(`^(?:-W[lpa],|(?:-Xcompiler|-Xlinker|-Xnvlink|--(?:compiler|linker|nvlink)-options)(?:=|$))`)
	quotedWord = regexp.MustCompile(`(?:"[^"]*"|'[^']*'|[^\s"'])+`)
	noQuotes   = strings.NewReplacer(`"`, "", `'`, "")
)

// FlagWords returns flags as the tools behind a compiler driver get them: without
// the options that only pass others on, and with the contents of files of options.
// It also returns those files.
func FlagWords(dir string, flags []string) (words, files []string) {
	var add func(flags []string)
	add = func(flags []string) {
		for i, flag := range flags {
			option := passedOn.FindString(flag)
			if option != "" || i > 0 && passedOn.FindString(flags[i-1]) == flags[i-1] {
				add(splitList(flag[len(option):]))
				continue
			}
			words = append(words, flag)
			named := OptionValues(flags[max(i-1, 0):i+1], "@", "--options-file", "-optf")
			for _, file := range named {
				text, err := os.ReadFile(Resolve(dir, file))
				if err == nil && !slices.Contains(files, file) {
					files = append(files, file)
					add(splitWords(string(text)))
				}
			}
		}
	}
	add(flags)
	return words, files
}

// splitList splits at commas and, before an option, at spaces.
func splitList(list string) []string {
	return strings.FieldsFunc(strings.ReplaceAll(list, " -", ",-"), func(r rune) bool { return r == ',' })
}

func splitWords(text string) []string {
	words := quotedWord.FindAllString(text, -1)
	for i, word := range words {
		words[i] = noQuotes.Replace(word)
	}
	return words
}

// OptionValues returns the values of the options, spelled as in -Ia, -I=a or -I a.
// Since nvcc takes a,b for two values, those parts are returned as well.
func OptionValues(words []string, options ...string) (values []string) {
	for i, word := range words {
		for _, option := range options {
			value, ok := strings.CutPrefix(word, option)
			if ok && value == "" && i+1 < len(words) {
				value = words[i+1]
			}
			value = strings.Trim(strings.TrimPrefix(value, "="), `"`)
			if !ok || value == "" {
				continue
			}
			values = append(values, value)
			if strings.Contains(value, ",") {
				values = append(values, splitList(value)...)
			}
		}
	}
	return values
}

// Places returns the path of each name in each folder.
func Places(folders, names []string) (paths []string) {
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	for _, folder := range slices.Compact(slices.Sorted(slices.Values(folders))) {
		for _, name := range names {
			if !filepath.IsAbs(name) {
				// Not Join, which would take .. out of a symbolic link the wrong way.
				name = strings.TrimSuffix(filepath.ToSlash(folder), "/") + "/" + filepath.ToSlash(name)
			}
			paths = append(paths, strings.TrimPrefix(name, "./"))
		}
	}
	return paths
}

// A presence is what lies at a path.
type presence byte

const (
	absent presence = iota
	isFile
	isFolder
)

// presenceOf looks once in a run.
func (s *state) presenceOf(path string) presence {
	found, ok := s.present[path]
	if ok {
		return found
	}
	whole := path
	if !filepath.IsAbs(path) {
		whole = s.dir + "/" + path
	}
	if info, err := os.Stat(whole); err == nil && info.IsDir() {
		found = isFolder
	} else if err == nil {
		found = isFile
	}
	s.present[path] = found
	return found
}

// watched returns the fewest paths that show when one of the sought files comes
// or goes. A folder that is missing stands for all that would be in it.
func (s *state) watched(sought []string) []string {
	paths := map[string]bool{}
	for _, path := range sought {
		for i := 1; i < len(path); i++ {
			if path[i] == '/' && s.presenceOf(path[:i]) != isFolder {
				path = path[:i]
			}
		}
		paths[path] = true
	}
	return slices.Sorted(maps.Keys(paths))
}
