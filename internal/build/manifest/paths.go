package manifest

import (
	"cmp"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

var (
	variable     = regexp.MustCompile(`^~(/|$)|\$\{[^}]*\}`)
	bareVariable = regexp.MustCompile(`\$(\w+)|%(\w+)%`)
	noWildcards  = strings.NewReplacer("*", `\*`, "?", `\?`, "[", `\[`, "]", `\]`, "{", `\{`, "}", `\}`)
)

// expand replaces ${NAME} and a leading ~ in a path. It returns the result as a
// path, and as a pattern in which only what the manifest wrote is a wildcard.
func (r *reader) expand(place, written string) (literal, pattern string) {
	value := func(word string) string {
		if word[0] == '~' {
			home, err := os.UserHomeDir()
			r.fail(place, err)
			return slashed(home) + word[1:]
		}
		name := word[2 : len(word)-1]
		if word == generatedVariable && r.generatedDir != "" {
			return r.generatedDir
		}
		if word == generatedVariable && os.Getenv(name) == "" {
			r.fail(place, fmt.Errorf("%s: nothing is generated; add a [[generate]] table, or remove %s", keyOf(place), word))
		}
		if os.Getenv(name) == "" {
			r.fail(place, fmt.Errorf("%s: the variable %s is not set, or is empty; set it, or write the path out", keyOf(place), name))
		}
		return slashed(os.Getenv(name))
	}
	escaped := func(word string) string { return noWildcards.Replace(value(word)) }
	return variable.ReplaceAllStringFunc(slashed(written), value), variable.ReplaceAllStringFunc(slashed(written), escaped)
}

// whyMissing goes after the message that a path leads nowhere.
func whyMissing(written, expanded string) string {
	if strings.HasPrefix(written, generatedVariable) {
		return "(add it to the outputs of a [[generate]] table, above any other such table that uses it)"
	}
	m := bareVariable.FindStringSubmatch(written)
	if m != nil {
		return fmt.Sprintf("(write a variable as ${%s})", m[1]+m[2])
	}
	if expanded != slashed(written) && variable.MatchString(slashed(written)) {
		return "(that is, " + expanded + ")"
	}
	return "(paths start from the manifest's folder)"
}

// slashed lets a manifest that was written on Windows work everywhere.
func slashed(path string) string { return strings.ReplaceAll(path, `\`, "/") }

// program leaves a bare name to be found on PATH.
func (r *reader) program(place, written string) string {
	name, _ := r.expand(place, written)
	if strings.Contains(name, "/") {
		return r.resolve(name)
	}
	return name
}

func (r *reader) folders(place string, v any) []string {
	list := r.strings(place, v)
	for i, dir := range list {
		list[i], _ = r.expand(place, cmp.Or(dir, "."))
		if !r.isFolder(list[i]) {
			r.fail(place, fmt.Errorf("%s: there is no folder %s %s", keyOf(place), dir, whyMissing(dir, list[i])))
		}
	}
	return list
}

func (r *reader) isFolder(name string) bool {
	if r.isGenerated(name) {
		return slices.ContainsFunc(r.outputs, func(file string) bool { return isBelow(path.Dir(file), path.Clean(name)) })
	}
	info, err := os.Stat(r.resolve(name))
	return err == nil && info.IsDir()
}

func (r *reader) isFile(name string) bool {
	if r.isGenerated(name) {
		return slices.Contains(r.outputs, path.Clean(name))
	}
	info, err := os.Stat(r.resolve(name))
	return err == nil && !info.IsDir()
}

// file takes one path, or "" for none.
func (r *reader) file(place, written string) string {
	file, _ := r.expand(place, written)
	if file != "" && !r.isFile(file) {
		r.fail(place, fmt.Errorf("%s: there is no file %s %s", keyOf(place), written, whyMissing(written, file)))
	}
	return file
}

// files adds to list what each pattern matches, in order. A pattern after "!" takes files out.
func (r *reader) files(place string, v any, list []string) []string {
	for _, written := range r.strings(place, v) {
		rest, exclude := strings.CutPrefix(written, "!")
		literal, pattern := r.expand(place, rest)
		matches, err := r.glob(path.Clean(literal), path.Clean(pattern))
		if err != nil {
			r.fail(place, fmt.Errorf("%s: %q: %w", keyOf(place), written, err))
		} else if len(matches) == 0 && !exclude {
			r.fail(place, fmt.Errorf("%s: no file matches %q %s", keyOf(place), written, whyMissing(written, literal)))
		}
		if exclude {
			list = slices.DeleteFunc(list, func(file string) bool { return slices.Contains(matches, file) })
			continue
		}
		for _, file := range matches {
			if !slices.Contains(list, file) {
				list = append(list, file)
			}
		}
	}
	return list
}

// glob returns the files that a pattern matches, sorted. As in a shell, a
// wildcard passes over names that start with a dot, which editors leave about.
func (r *reader) glob(literal, pattern string) ([]string, error) {
	if r.isFile(literal) {
		return []string{literal}, nil // even if its name has brackets
	}
	if r.isGenerated(literal) {
		return r.globOutputs(pattern)
	}
	base, rest := doublestar.SplitPattern(pattern)
	root := r.resolve(base)
	found, err := doublestar.Glob(os.DirFS(root), rest, doublestar.WithFilesOnly(), doublestar.WithNoFollow(), doublestar.WithNoHidden())
	if err != nil {
		return nil, err
	}
	var files []string
	for _, name := range found {
		inside := func(dir string) bool {
			return len(dir) > len(root) && strings.HasPrefix(filepath.Join(root, name), dir+string(filepath.Separator))
		}
		if !slices.ContainsFunc(r.generated, inside) {
			files = append(files, path.Join(base, name))
		}
	}
	slices.Sort(files)
	return files, nil
}

var headerExtensions = []string{".h", ".hh", ".hpp", ".hxx", ".h++", ".cuh", ".inl", ".inc", ".ipp", ".tpp", ".tcc"}

// sources is files, without the headers that a pattern matches or a list from CMake holds.
func (r *reader) sources(place string, v any, list []string) []string {
	return slices.DeleteFunc(r.files(place, v, list), func(file string) bool {
		return slices.Contains(headerExtensions, strings.ToLower(path.Ext(file)))
	})
}
