package scan

import (
	"bytes"
	"fmt"
	"regexp"
	"strconv"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/splice"
)

// openCubin reads the architecture of a cubin that is not in a fatbin.
//
// Observed with toolkits 12.9 and 13.1: up to ABI version 7, the low byte of
// e_flags is the architecture and 0x800 the suffix a. From version 8 the second
// byte is the architecture, and the suffix is 0x8 or an attribute in .nv.compat.
// Only the assembler's recorded command line shows the suffix f.
func (f *File) openCubin() error {
	const abiVersionAt = 8
	h := f.ELF.Header
	number, specific := h.Flags&0xff, h.Flags&0x800 != 0
	if h.Ident[abiVersionAt] >= 8 {
		number, specific = h.Flags>>8&0xff, h.Flags&0x8 != 0
	}
	attributes, err := f.cubinSection(".nv.compat")
	if err != nil {
		return err
	}
	tools, err := f.cubinSection(toolNote)
	if err != nil {
		return err
	}
	f.Format, f.Bare = Cubin, &fatbin.Entry{Kind: fatbin.Cubin, Arch: fatbin.Arch{Number: int(number)}, Size: f.Size}
	if specific || marksSpecific(attributes) {
		f.Bare.Arch.Suffix = fatbin.Specific
	} else if bytes.Contains(tools, fmt.Appendf(nil, "-arch sm_%df", number)) {
		f.Bare.Arch.Suffix = fatbin.Family
	}
	return nil
}

// toolNote holds the version and the arguments of each tool that made a cubin.
const toolNote = ".note.nv.tkinfo"

// cubinSection returns the start of a section, or nothing if there is none.
func (f *File) cubinSection(name string) ([]byte, error) {
	s, ok := f.ELF.Named(name)
	if !ok || !s.Stored() {
		return nil, nil
	}
	b := make([]byte, min(s.Size, 4096))
	return b, splice.ReadFull(f.R, b, int64(s.Off))
}

var toolRelease = regexp.MustCompile(`release (\d{1,3})\.(\d{1,3})`)

// Toolkit returns the CUDA release that made a bare cubin, or zeros if it does
// not say. A cubin with no note of its tools has it in e_version, as 129.
func (f *File) Toolkit() (major, minor int, err error) {
	if f.Format != Cubin {
		return 0, 0, nil
	}
	tools, err := f.cubinSection(toolNote)
	m, version := toolRelease.FindSubmatch(tools), int(f.ELF.Header.Version)
	if m != nil {
		major, _ = strconv.Atoi(string(m[1]))
		minor, _ = strconv.Atoi(string(m[2]))
	} else if version >= 50 && version < 130 {
		major, minor = version/10, version%10
	}
	return major, minor, err
}

// marksSpecific walks records of a format byte, an attribute byte and a 16-bit
// value, which in format 4 is the length of more data.
func marksSpecific(b []byte) bool {
	const sized, acceleratedTarget = 4, 9
	for len(b) >= 4 {
		size := 4
		if b[0] == sized {
			size += int(le.Uint16(b[2:]))
		} else if b[1] == acceleratedTarget {
			return b[2] != 0
		}
		b = b[min(size, len(b)):]
	}
	return false
}

// A PTX module opens with its version and its target, after any comments.
const ptxGap = `(?:\s|//.*\n|/\*(?s:.*?)\*/)`

var ptxOpening = regexp.MustCompile(`^\x{feff}?` + ptxGap + `*\.version\s+(\d{1,3})\.(\d{1,3})` + ptxGap + `+\.target\s+(?:\w+\s*,\s*)*?sm_(\d{2,3}[af]?)\b`)

func (f *File) openPTX(head []byte) error {
	start := bytes.TrimLeft(head, " \t\r\n\ufeff")
	if len(start) > 0 && start[0] != '/' && start[0] != '.' {
		return nil
	}
	text := make([]byte, min(f.Size, 16<<10))
	if err := splice.ReadFull(f.R, text, 0); err != nil || !bytes.Contains(text, []byte(".target")) {
		return err
	}
	m := ptxOpening.FindSubmatch(text)
	entry := fatbin.Entry{Kind: fatbin.PTX, Size: f.Size}
	if m == nil || entry.Arch.UnmarshalText(m[3]) != nil {
		return nil
	}
	major, _ := strconv.Atoi(string(m[1]))
	minor, _ := strconv.Atoi(string(m[2]))
	entry.Major, entry.Minor = uint16(major), uint16(minor)
	f.Format, f.Bare = PTX, &entry
	return nil
}
