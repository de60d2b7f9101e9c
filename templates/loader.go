package templates

import (
	"bytes"
	"cmp"
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"text/template"
	"unicode/utf8"

	"github.com/cuthin/cuthin/fatbin"
)

// Loader describes a library that exists in several variants, for
// [LoaderHeader] and [LoaderPython].
type Loader struct {
	// Name is the library's bare name, such as "blur".
	Name string
	// Variants may come in any order. The fat library is one of them, or absent.
	Variants []LoaderVariant
	// Needs names shared libraries that the variants depend on, such as
	// "libcudart.so.12". The Python loader looks for each in NVIDIA's wheels,
	// and leaves those that it does not find there to the system.
	Needs []string
	// Guard, if set, names the module that guards the wheel which the Python loader is in. Its advice is passed on.
	Guard string
}

// LoaderVariant is one file that a loader may open.
type LoaderVariant struct {
	// Path leads from the loader's folder to the file, with forward slashes.
	Path string
	// Arch is the GPU that the file was made for, or zero for the fat library.
	Arch fatbin.Arch
	// Serves reports whether the file's device code runs on a GPU. It is also
	// asked about GPUs that do not exist yet, so answer from the code itself
	// rather than from a list.
	Serves func(gpu fatbin.Arch) bool
}

var (
	//go:embed loader.h.tmpl
	loaderHeaderText string
	//go:embed loader.py.tmpl
	loaderPythonText string
	//go:embed loader_gpus.py.tmpl
	loaderGPUsText string
	//go:embed loader_driver.py.tmpl
	loaderDriverText string
	//go:embed loader_installed.py.tmpl
	loaderInstalledText string
)

// LoaderHeader renders a self-contained header, for C99 and C++ on Linux and
// Windows, that opens the variant which suits the visible GPUs. For a library
// named blur, its functions start with blur_loader_.
func LoaderHeader(l Loader) ([]byte, error) {
	return l.render(loaderHeaderText, quoteLoaderC, nil)
}

// LoaderPython renders a typed module, for Python 3.9 and later, that makes
// the same choice as [LoaderHeader] and returns a ctypes library.
func LoaderPython(l Loader) ([]byte, error) {
	// Python reads Go's ASCII escapes the same way, given valid UTF-8.
	return l.render(loaderPythonText, strconv.QuoteToASCII, nil)
}

// render fills in a template, which may use more values than the loader's.
func (l Loader) render(text string, quote func(string) string, more map[string]any) ([]byte, error) {
	if err := l.check(); err != nil {
		return nil, fmt.Errorf("loader for %q: %w", l.Name, err)
	}
	t, err := template.New("loader").Funcs(template.FuncMap{"quote": quote}).Parse(loaderGPUsText + loaderDriverText + loaderInstalledText)
	if err == nil {
		t, err = t.Parse(text)
	}
	if err != nil {
		return nil, err
	}
	values := map[string]any{
		"Name":     l.Name,
		"Prefix":   loaderPrefix(l.Name),
		"Variants": l.table(),
		"Needs":    l.Needs,
		"Guard":    l.Guard,
	}
	maps.Copy(values, more)
	var out bytes.Buffer
	err = t.Execute(&out, values)
	return out.Bytes(), err
}

func (l Loader) check() error {
	if l.Name == "" || !utf8.ValidString(l.Name) || strings.ContainsRune(l.Name, 0) {
		return errors.New("the name must be text, and not empty")
	}
	if len(l.Variants) == 0 {
		return errors.New("there are no variants to choose from")
	}
	seen := map[fatbin.Arch]bool{}
	for _, v := range l.Variants {
		switch {
		case !fs.ValidPath(v.Path) || v.Path == "." || strings.ContainsAny(v.Path, "\x00\\"):
			return fmt.Errorf("variant %s: %q is not a relative path with forward slashes that stays inside the folder", v.name(), v.Path)
		case v.Serves == nil:
			return fmt.Errorf("variant %s: Serves is not set", v.name())
		case seen[v.Arch]:
			return fmt.Errorf("variant %s is listed twice", v.name())
		}
		seen[v.Arch] = true
	}
	for _, name := range l.Needs {
		if !fs.ValidPath(name) || name == "." || strings.ContainsAny(name, "\x00\\/") {
			return fmt.Errorf("needed library %q is not a plain file name", name)
		}
	}
	return nil
}

func (v LoaderVariant) fat() bool { return v.Arch == fatbin.Arch{} }

func (v LoaderVariant) name() string {
	if v.fat() {
		return "fat"
	}
	return v.Arch.String()
}

// suits reports whether the variant is a first choice for a GPU: whether the
// driver is sure to take a cubin of its architecture. If not, the fat library
// may hold a better one, and spare a compilation of PTX that can take minutes.
func (v LoaderVariant) suits(gpu fatbin.Arch) bool {
	cubinOrPTX := []fatbin.Entry{{Kind: fatbin.Cubin, Arch: v.Arch.GPU()}, {Kind: fatbin.PTX, Arch: gpu}}
	return (v.fat() || slices.Equal(fatbin.Loads(cubinOrPTX, gpu), []int{0})) && v.Serves(gpu)
}

// A loaderRow is a variant as the generated code sees it. That code knows no
// rule of compatibility: it only looks a GPU's number up in these spans.
type loaderRow struct {
	Name, Path    string
	Summary       string // the GPUs served, for messages
	Suits, Serves []gpuSpan
}

// table lists the variants in order of preference: newest GPU first, fat last.
func (l Loader) table() []loaderRow {
	variants := slices.SortedFunc(slices.Values(l.Variants), func(a, b LoaderVariant) int {
		return cmp.Or(cmp.Compare(b.Arch.Number, a.Arch.Number), cmp.Compare(b.name(), a.name()))
	})
	rows := make([]loaderRow, len(variants))
	for i, v := range variants {
		serves := gpuSpans(v.Serves)
		rows[i] = loaderRow{v.name(), v.Path, summarizeSpans(serves), gpuSpans(v.suits), serves}
	}
	return rows
}

// A gpuSpan is an inclusive range of GPU numbers, such as 80 to 86.
type gpuSpan struct{ First, Last int }

// The loaders handle every number of two or three digits: compute capability
// 1.0 to 99.9.
const firstGPUNumber, lastGPUNumber = 10, 999

func gpuSpans(holds func(fatbin.Arch) bool) []gpuSpan {
	var spans []gpuSpan
	for n := firstGPUNumber; n <= lastGPUNumber; n++ {
		if !holds(fatbin.Arch{Number: n}) {
			continue
		}
		last := len(spans) - 1
		if last >= 0 && spans[last].Last == n-1 {
			spans[last].Last = n
		} else {
			spans = append(spans, gpuSpan{n, n})
		}
	}
	return spans
}

// summarizeSpans names the real GPUs in each span, or its first number if
// there is none yet.
func summarizeSpans(spans []gpuSpan) string {
	var names []string
	for _, s := range spans {
		gpus := slices.DeleteFunc(fatbin.Known(), func(gpu fatbin.Arch) bool { return gpu.Number < s.First || gpu.Number > s.Last })
		if len(gpus) == 0 {
			gpus = []fatbin.Arch{{Number: s.First}}
		}
		if s.Last == lastGPUNumber {
			names = append(names, gpus[0].String()+" and newer")
			continue
		}
		for _, gpu := range gpus {
			names = append(names, gpu.String())
		}
	}
	return cmp.Or(strings.Join(slices.Compact(names), ", "), "no GPU")
}

var notInIdentifier = regexp.MustCompile(`[^A-Za-z0-9]+`)

// loaderPrefix makes a C identifier that C and C++ do not reserve.
func loaderPrefix(name string) string {
	prefix := strings.Trim(notInIdentifier.ReplaceAllString(name+"_loader", "_"), "_")
	if prefix[0] <= '9' {
		return "lib" + prefix
	}
	return prefix
}

// quoteLoaderC writes a C string literal. Octal escapes end after three
// digits, unlike hexadecimal ones, and an escaped "?" starts no trigraph.
func quoteLoaderC(s string) string {
	var b strings.Builder
	for _, c := range []byte(s) {
		if c < ' ' || c > '~' || c == '"' || c == '\\' || c == '?' {
			fmt.Fprintf(&b, `\%03o`, c)
		} else {
			b.WriteByte(c)
		}
	}
	return `"` + b.String() + `"`
}
