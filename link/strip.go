package link

import (
	"context"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"path"
	"path/filepath"
	"runtime"

	"github.com/cuthin/cuthin/internal/build/steps"
	"github.com/cuthin/cuthin/internal/safefile"
)

// A stripped file names its file of symbols in the section .gnu_debuglink: a path, zeros up to
// a multiple of four bytes, and that file's CRC-32. gdb looks for the path in the stripped file's
// own folder. Thinning moves no function, so the one file serves every variant that lies in a
// folder beside OutDir. objcopy would write only the path's last part, so the section is made here.

// strips reports whether linked files lose their symbols. A DLL holds none.
func (p *Plan) strips() bool {
	return p.project.SymbolsDir != "" && !p.project.Debug && !p.tools.windows
}

// stripLinkArgs returns what the link of a file that will be stripped needs.
func (p *Plan) stripLinkArgs() []string {
	if !p.strips() {
		return nil
	}
	args := []string{"-Wl,--build-id"} // by which a debugger finds the symbols of a copy
	if (p.tools.cross || runtime.GOARCH == "arm64") && !p.tools.gold {
		// elfutils needs the first segment to stay as it is, and on arm64 that would hold the device code.
		args = append(args, "-Wl,-z,separate-code")
	}
	return args
}

// addStrip plans the parting of a linked file from its symbols. It returns the
// stripped file, which is still to be published, and the published symbols.
func (u *unit) addStrip(linked string) (stripped, published string) {
	name := path.Base(linked)
	stripped = u.dir + "/stripped/" + name
	symbols, pointer := stripped+".debug", stripped+".debuglink"
	published = argPath(path.Join(u.project.SymbolsDir, name+".debug"))
	objcopy := u.tools.objcopy()
	key := steps.Identity(objcopy)

	u.add(steps.Step{
		Label: "save the symbols of " + name, Inputs: []string{linked}, Outputs: []string{symbols}, Key: key,
		Args: []string{objcopy, "--only-keep-debug", linked, symbols},
	}, steps.Step{
		Label: "write " + pointer, Inputs: []string{symbols}, Outputs: []string{pointer}, Key: u.project.OutDir + "\n" + published,
		Func: func(context.Context) error { return u.writeDebugLink(pointer, symbols, published) },
	}, steps.Step{
		Label: "strip " + name, Inputs: []string{linked, pointer}, Outputs: []string{stripped}, Key: key,
		Args: []string{objcopy, "--strip-unneeded", "--add-section", ".gnu_debuglink=" + pointer, linked, stripped},
	}, steps.Copy(u.project.Dir, symbols, published))
	return stripped, published
}

func (u *unit) writeDebugLink(pointer, symbols, published string) error {
	file, _, err := safefile.Open(u.resolve(symbols))
	if err != nil {
		return err
	}
	defer file.Close()
	sum := crc32.NewIEEE()
	_, readErr := io.Copy(sum, file)
	way, err := filepath.Rel(u.resolve(u.project.OutDir), u.resolve(published))
	if err := errors.Join(readErr, err); err != nil {
		return err
	}
	section := append([]byte(way), make([]byte, 4-len(way)%4)...)
	return safefile.WriteFile(u.resolve(pointer), binary.LittleEndian.AppendUint32(section, sum.Sum32()), 0o644)
}
