package object

import (
	"bytes"
	stdelf "debug/elf"
	"fmt"
	"os"
	"regexp"
	"slices"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/binfmt/elf"
)

// DeviceSymbols are the names by which an object's device code is tied to other objects'.
type DeviceSymbols struct {
	Imports   []string // functions and variables that a device link must find elsewhere
	Variables []string // that it defines, and other objects can name
}

// ReadDeviceSymbols reads every cubin and PTX of the object file at path, which
// [Read] returned as o. It fails on code that it cannot look into, such as LTO IR.
func ReadDeviceSymbols(path string, o Object) (DeviceSymbols, error) {
	var d DeviceSymbols
	f, err := os.Open(path)
	if err != nil {
		return d, err
	}
	defer f.Close()
	for _, c := range o.Fatbins {
		for _, entry := range c.Entries {
			code, err := entry.Payload(f)
			if err == nil {
				err = d.add(entry.Kind, code)
			}
			if err != nil {
				return d, fmt.Errorf("%s: %v: %w", o.Name, entry, err)
			}
		}
	}
	d.Imports = slices.Compact(slices.Sorted(slices.Values(slices.DeleteFunc(d.Imports, fromDriver.MatchString))))
	d.Variables = slices.Compact(slices.Sorted(slices.Values(d.Variables)))
	return d, nil
}

var (
	// fromDriver matches what the driver supplies to any module, and the tables of ptxas.
	fromDriver = regexp.MustCompile(`^(vprintf|vfprintf|malloc|free|__assertfail|__profile|cnp[A-Z]\w+|cudaGraph\w+|__cuda_syscall\w*|__U[DF]T\w*|\.nv\..*)$`)

	ptxFunction = regexp.MustCompile(`(?m)^\.extern \.func\s+(?:\([^)]*\)\s*)?([\w$]+)`)
	ptxVariable = regexp.MustCompile(`(?m)^\.(extern|visible|weak|common) \.(?:global|const) [^=;\n]* ([\w$]+)(?:\[\d*\])*(?: =|;)`)
)

// sharedMemory marks, in a cubin's st_other, an extern __shared__ array. No file defines one.
const sharedMemory = 0x40

// mendVersion puts in e_version the 1 that debug/elf wants, where some toolkits put their own version.
func mendVersion(cubin []byte) {
	if len(cubin) >= 24 {
		le.PutUint32(cubin[20:], 1)
	}
}

func (d *DeviceSymbols) add(kind fatbin.Kind, code []byte) error {
	switch kind {
	case fatbin.PTX:
		for _, m := range ptxFunction.FindAllSubmatch(code, -1) {
			d.Imports = append(d.Imports, string(m[1]))
		}
		for _, m := range ptxVariable.FindAllSubmatch(code, -1) {
			if string(m[1]) == "extern" {
				d.Imports = append(d.Imports, string(m[2]))
			} else {
				d.Variables = append(d.Variables, string(m[2]))
			}
		}
		return nil
	case fatbin.Cubin:
		mendVersion(code)
		cubin, err := elf.ReadLinkage(bytes.NewReader(code))
		if err != nil {
			return err
		}
		for _, s := range cubin.Symbols {
			switch {
			case stdelf.ST_BIND(s.Info) == stdelf.STB_LOCAL, s.Other&0xe0 == sharedMemory, fromDriver.MatchString(s.Name):
			case s.Section == stdelf.SHN_UNDEF:
				d.Imports = append(d.Imports, s.Name)
			case stdelf.ST_TYPE(s.Info) != stdelf.STT_FUNC:
				d.Variables = append(d.Variables, s.Name)
			}
		}
		return nil
	}
	return fmt.Errorf("the symbols of %v cannot be read", kind)
}
