package symbols

import (
	"bytes"
	"debug/elf"
	stdpe "debug/pe"
	"errors"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/cuthin/cuthin/internal/binfmt/ar"
	"github.com/cuthin/cuthin/internal/binfmt/pe"
)

// linkage is what [Examine] needs to know of one file.
type linkage struct {
	path    string
	windows bool
	soname  string
	form    form

	exports   map[string]binding
	undefined []string // that the loader must find, and that name no version
	needed    []string
	defined   map[string]bool // in an object or an archive: every global, hidden or not
	// runtimeCalls holds what it imports of the functions that register and unregister fatbins.
	runtimeCalls map[string]bool
	versions     versions

	deviceCode   bool
	staticCudart bool
	isCudart     bool            // the shared runtime itself
	staysLoaded  bool            // by design: a program, or linked with -z nodelete
	kernels      map[string]bool // exports that stand for a kernel or launch one
}

// A form says how far a file has come. What an object or an archive will
// export, and which runtime it will call, is for a later link to decide.
type form int

const (
	linkedFile form = iota
	objectFile
	archiveFile
)

type binding struct {
	code, weak, unique bool
	// replaceable is set if the file's own uses of the symbol go to whichever
	// library defined it first.
	replaceable bool
}

var errNotAuditable = errors.New("not a shared library, a DLL, a program, an object, an archive or a wheel")

func readLinkage(r io.ReaderAt, size int64) (*linkage, error) {
	head, err := readHead(r, size)
	if err != nil {
		return nil, err
	}
	l := &linkage{exports: map[string]binding{}, kernels: map[string]bool{}, defined: map[string]bool{}}
	l.runtimeCalls = map[string]bool{}
	switch {
	case isELF(head):
		err = l.readELF(r, size)
	case isPE(head):
		err = l.readPE(r, size)
	case ar.Is(head):
		err = l.readArchive(r, size)
	case pe.IsObject(head):
		err = l.readObject(r, size)
	default:
		err = errNotAuditable
	}
	l.markStubs()
	if _, ok := l.exports[registerFatbin]; ok && l.form == linkedFile {
		l.staticCudart, l.isCudart = false, true
	}
	return l, err
}

func (l *linkage) readELF(r io.ReaderAt, size int64) error {
	f, err := openELF(r, size)
	if err != nil {
		return err
	}
	if f.Type == elf.ET_REL {
		return l.readObject(r, size)
	}
	if f.Type != elf.ET_DYN && f.Type != elf.ET_EXEC {
		return errNotAuditable
	}
	l.needed, l.soname = f.Needed, f.Soname
	l.versions = versions{needs: f.VersionNeeds, defines: f.Defines, unloaded: f.UnloadedVersionSources()}
	flags := elf.DynFlag1(f.Flags[elf.DT_FLAGS_1])
	program := f.Type == elf.ET_EXEC || flags&elf.DF_1_PIE != 0
	_, symbolic := f.Flags[elf.DT_SYMBOLIC]
	symbolic = symbolic || program || elf.DynFlag(f.Flags[elf.DT_FLAGS])&elf.DF_SYMBOLIC != 0
	l.staysLoaded = program || flags&elf.DF_1_NODELETE != 0
	l.deviceCode = slices.ContainsFunc(f.Sections, func(s elf.SectionHeader) bool { return s.Name == ".nvFatBinSegment" })
	for _, s := range f.Symbols {
		bind := elf.ST_BIND(s.Info)
		if s.Section == elf.SHN_UNDEF {
			l.noteImport(s.Name)
		}
		if isExported(s) {
			l.exports[s.Name] = binding{
				code: elfKind(s) == Code, weak: bind == elf.STB_WEAK, unique: bind == bindUnique,
				replaceable: !symbolic && elf.ST_VISIBILITY(s.Other) == elf.STV_DEFAULT,
			}
		} else if s.Section == elf.SHN_UNDEF && bind == elf.STB_GLOBAL && s.Version == "" {
			l.undefined = append(l.undefined, s.Name)
		}
	}
	for _, s := range f.Sections {
		if s.Name == ".rodata" && s.Type == elf.SHT_PROGBITS && s.Flags&elf.SHF_COMPRESSED == 0 {
			return l.scanConstants(io.NewSectionReader(r, int64(s.Offset), int64(s.FileSize)))
		}
	}
	return nil
}

func (l *linkage) readPE(r io.ReaderAt, size int64) error {
	l.windows = true
	dll, err := pe.Read(r, size)
	if err != nil {
		return damagedPE(err)
	}
	_, exports, err := dll.Exports()
	if err != nil {
		return damagedPE(err)
	}
	for _, e := range exports {
		l.exports[e.Name] = binding{code: sectionKind(e.Section) == Code}
	}
	if l.needed, err = dll.Needed(); err != nil {
		return damagedPE(err)
	}
	imports, err := dll.ImportsFrom(l.neededCudart())
	if err != nil {
		return damagedPE(err)
	}
	for _, name := range imports {
		l.noteImport(name)
	}
	l.staysLoaded = dll.Header.Characteristics&stdpe.IMAGE_FILE_DLL == 0
	l.deviceCode = dll.Section(".nvFatBi") != nil
	s := dll.Section(".rdata")
	if s != nil {
		return l.scanConstants(dll.Data(*s))
	}
	return nil
}

// registerFatbin is a function that only the CUDA runtime defines.
const registerFatbin = "__cudaRegisterFatBinary"

// cudartMessage is in every copy of the CUDA runtime, whose symbols are all hidden.
const cudartMessage = "CUDA driver version is insufficient for CUDA runtime version"

// scanConstants searches read-only data for the runtime and for kernels.
//
// To the host a kernel is a function of the same name, which is registered with
// the runtime together with that name as text. So an exported C++ function
// whose mangled name is also a string is a kernel. This finds the instances of
// templates, whose stubs are static.
func (l *linkage) scanConstants(r io.Reader) error {
	const chunk, overlap = 1 << 20, 1 << 16 // the overlap holds the longest name that is found
	buf := make([]byte, chunk)
	for kept := 0; ; kept = copy(buf, buf[chunk-overlap:]) {
		n, err := io.ReadFull(r, buf[kept:])
		text := buf[:kept+n]
		l.staticCudart = l.staticCudart || bytes.Contains(text, []byte(cudartMessage))
		for l.deviceCode {
			start := bytes.Index(text, []byte("_Z"))
			if start < 0 {
				break
			}
			var name []byte
			name, text, _ = bytes.Cut(text[start:], []byte{0})
			if l.exports[string(name)].code {
				l.kernels[string(name)] = true
			}
		}
		if err == io.EOF || err == io.ErrUnexpectedEOF {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// nvcc calls the stub of the kernel f(int*) __device_stub__Z1fPi, even if the
// kernel is extern "C", and then mangles that.
var nvccStub = regexp.MustCompile(`^_Z(\d{1,5})__device_stub_(_Z(\d{1,5}).*)`)

// markStubs adds the stubs to l.kernels, and the extern "C" kernels that they give away.
func (l *linkage) markStubs() {
	for name := range l.exports {
		if strings.Contains(name, "__device_stub_") {
			l.kernels[name] = true
		}
		m := nvccStub.FindStringSubmatch(name)
		if m == nil {
			continue
		}
		prefix := func(s, length string, less int) string {
			n, _ := strconv.Atoi(length)
			return s[:min(max(n-less, 0), len(s))]
		}
		mangled, plain := prefix(m[2], m[1], len("__device_stub_")), prefix(m[2][len("_Z")+len(m[3]):], m[3], 0)
		if !l.exports[mangled].code && l.exports[plain].code {
			l.kernels[plain] = true
		}
	}
}

// neededCudart returns the name under which the file asks for the shared runtime, or "".
func (l *linkage) neededCudart() string {
	for _, name := range l.needed {
		if strings.Contains(name, "libcudart") || strings.HasPrefix(strings.ToLower(name), "cudart") {
			return name
		}
	}
	return ""
}

func (l *linkage) sharedCudart() bool { return l.neededCudart() != "" }

// exported returns, in order, the exports that keep selects.
func (l *linkage) exported(keep func(string, binding) bool) (names []string) {
	for name, b := range l.exports {
		if keep(name, b) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}
