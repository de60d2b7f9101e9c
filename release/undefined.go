package release

import (
	"context"
	stdelf "debug/elf"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/ianlancetaylor/demangle"

	"github.com/cuthin/cuthin/internal/binfmt/elf"
	"github.com/cuthin/cuthin/internal/build/manifest"
	"github.com/cuthin/cuthin/internal/build/python"
	"github.com/cuthin/cuthin/internal/safefile"
	"github.com/cuthin/cuthin/link"
)

// On Linux, a library that is built against Python leaves Python's functions for the
// interpreter to define, so its link must accept undefined symbols. This file then
// makes the check that the linker did not. It reads files and loads none, since the
// build machine may lack the driver that they need.

// pythonSymbol matches what the interpreter may be relied on for. Its other
// symbols, such as zlib's, may be absent from another build of Python.
var pythonSymbol = regexp.MustCompile(`^_?Py`)

// checkUndefined refuses a library with a symbol that neither the interpreter
// nor the libraries that are loaded with it define.
func (p *project) checkUndefined(ctx context.Context) error {
	for i, built := range p.libraries() {
		if !slices.Contains(p.leftToPython, built.Name) {
			continue
		}
		missing, err := p.undefinedIn(ctx, p.Libraries[i], built)
		if err != nil {
			return err
		}
		for k, symbol := range missing {
			missing[k] = demangle.Filter(symbol)
		}
		if len(missing) > 0 {
			return p.Libraries[i].At("sources", fmt.Errorf("nothing defines %s, so Python could not load %s; "+
				`add its file to sources or its library to libs, and check that C functions are declared extern "C". `+
				"If a library that is loaded earlier defines it, set allow_undefined = true", firstOf(missing), p.shown(built.Path)))
		}
	}
	return nil
}

func (p *project) undefinedIn(ctx context.Context, l manifest.Library, built link.Output) ([]string, error) {
	library, err := readShared(p.shown(built.Path))
	if err != nil {
		return nil, err
	}
	var pythons, others []string
	for _, symbol := range library.openSymbols() {
		if pythonSymbol.MatchString(symbol) {
			pythons = append(pythons, symbol)
		} else {
			others = append(others, symbol)
		}
	}
	search := librarySearch{compiler: p.tools.HostCompiler(), folders: p.linkFolders(built)}
	missing, unread := search.undefined(ctx, library, append(others, p.pythonLacks(ctx, pythons)...))
	if len(missing) > 0 && slices.Contains(l.PythonHeaders, python.Torch) {
		// Importing PyTorch opens this for all to use, and with it CUDA's libraries and OpenMP's.
		if global, err := readShared(filepath.Join(p.torch().LibDir, "libtorch_global_deps.so")); err == nil {
			missing, _ = search.undefined(ctx, global, missing)
		}
	}
	if len(missing) > 0 && len(unread) > 0 {
		p.notice(fmt.Sprintf("%s was not checked for undefined symbols, since %s was not found; add its folder to lib_dirs",
			p.shown(built.Path), firstOf(unread)))
		return nil, nil
	}
	return missing, nil
}

// pythonLacks returns those of the symbols that the interpreter is seen not to have.
func (p *project) pythonLacks(ctx context.Context, symbols []string) []string {
	interpreter, err := readShared(p.python.Executable)
	if err != nil {
		return nil // a script that starts the interpreter shows nothing of it
	}
	search := librarySearch{compiler: p.tools.HostCompiler()}
	missing, unread := search.undefined(ctx, interpreter, symbols)
	if len(unread) > 0 {
		return nil
	}
	return missing
}

// linkFolders returns the folders in which the command that linked a library found others.
func (p *project) linkFolders(built link.Output) []string {
	folders := []string{p.shown(path.Dir(built.Path))}
	for _, command := range p.plan.Commands() {
		if command.Label != "link "+path.Base(built.Path) {
			continue
		}
		for i, arg := range command.Args {
			switch {
			case i > 0 && command.Args[i-1] == "-L":
				folders = append(folders, p.shown(arg))
			case strings.HasPrefix(arg, "-L"):
				folders = append(folders, p.shown(arg[len("-L"):]))
			case strings.Contains(path.Base(arg), ".so"):
				folders = append(folders, p.shown(path.Dir(arg)))
			}
		}
	}
	return append(folders, p.Dir) // for a library without a soname, which is needed by its path
}

// A sharedFile is a library or a program, as the loader sees it.
type sharedFile struct {
	*elf.Linkage
	folder  string
	runPath []string
}

func readShared(name string) (*sharedFile, error) {
	file, info, err := safefile.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	headers, err := elf.Open(file, info.Size())
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	shared := &sharedFile{folder: filepath.Dir(safefile.RealPath(name))}
	if shared.runPath, err = headers.RunPath(); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	if shared.Linkage, err = elf.ReadLinkage(file); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return shared, nil
}

// openSymbols returns what the file cannot be loaded without. A symbol with
// a version is left out: the linker took that from a library that defines it.
func (f *sharedFile) openSymbols() (names []string) {
	for _, s := range f.Symbols {
		if s.Section == stdelf.SHN_UNDEF && stdelf.ST_BIND(s.Info) == stdelf.STB_GLOBAL && s.Version == "" {
			names = append(names, s.Name)
		}
	}
	slices.Sort(names)
	return names
}

// A librarySearch finds shared libraries by the names under which they are needed.
type librarySearch struct {
	compiler string // knows the system's folders
	folders  []string
}

// undefined returns the symbols that root does not define, nor any library that it needs,
// directly or through others. It also returns those of root's own needs that were not found.
func (s librarySearch) undefined(ctx context.Context, root *sharedFile, symbols []string) (missing, unread []string) {
	open := map[string]bool{}
	for _, name := range symbols {
		open[name] = true
	}
	strike := func(f *sharedFile) {
		for _, symbol := range f.Symbols {
			if symbol.Section != stdelf.SHN_UNDEF {
				delete(open, symbol.Name)
			}
		}
		f.Symbols = nil // PyTorch's are many
	}
	strike(root)
	seen := map[string]bool{}
	for queue := []*sharedFile{root}; len(queue) > 0; queue = queue[1:] {
		for _, name := range queue[0].Needed {
			if seen[name] || len(open) == 0 {
				continue
			}
			seen[name] = true
			if library := s.find(ctx, name, queue[0]); library != nil {
				strike(library)
				queue = append(queue, library)
			} else if queue[0] == root {
				unread = append(unread, name)
			}
		}
	}
	return slices.DeleteFunc(slices.Clone(symbols), func(name string) bool { return !open[name] }), unread
}

// find returns the library that user needs under a name, or nil.
func (s librarySearch) find(ctx context.Context, name string, user *sharedFile) *sharedFile {
	// The driver's stub, for one, is there only under the name that linkers look for.
	stem, _, _ := strings.Cut(name, ".so")
	origin := strings.NewReplacer("$ORIGIN", user.folder, "${ORIGIN}", user.folder)
	var places []string
	for _, folder := range slices.Concat(s.folders, user.runPath, filepath.SplitList(os.Getenv("LD_LIBRARY_PATH"))) {
		folder = origin.Replace(folder)
		places = append(places, filepath.Join(folder, name), filepath.Join(folder, stem+".so"))
	}
	if filepath.IsAbs(name) {
		places = []string{name}
	}
	for _, place := range places {
		if library, err := readShared(place); err == nil && library.Machine == user.Machine {
			return library
		}
	}
	printed, _ := exec.CommandContext(ctx, s.compiler, "-print-file-name="+name).Output()
	library, _ := readShared(strings.TrimSpace(string(printed)))
	return library
}
