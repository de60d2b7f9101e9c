package link

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"path"
	"slices"
	"strings"
	"unicode/utf16"

	"github.com/cuthin/cuthin/internal/build/steps"
	"github.com/cuthin/cuthin/templates"
)

// maxDLLExports is how many ordinals there are.
const maxDLLExports = 65535

func (u *unit) crtFlag() string {
	if u.StaticCRT {
		return "/MT"
	}
	return "/MD"
}

// windowsHostArgs has nvcc drive cl, which writes no depfile of its own.
func (u *unit) windowsHostArgs(lang language) []string {
	args, flags := append([]string{u.tools.nvcc}, u.windowsNvccArgs()...), u.CFlags
	if lang == langCXX {
		args, flags = append(args, "-Xcompiler", "/EHsc"), u.CXXFlags
	}
	args = slices.Concat(args, u.defaults(flags, lang == langCXX), u.nvccPreprocessorArgs())
	for _, flag := range flags {
		args = append(args, "-Xcompiler", windowsHostFlag(flag))
	}
	return args
}

func (u *unit) addWindowsLink(deviceObject []string) {
	if u.Program {
		exe := u.dir + "/" + cmp.Or(u.FileName, u.Name+".exe")
		u.addWindowsLinkStep(deviceObject, nil, nil, exe)
		u.addOutput(Output{Name: u.Name, Path: u.publish(exe)})
		return
	}
	file := cmp.Or(u.FileName, u.Name+".dll")
	dll, implib, def := u.dir+"/"+file, u.dir+"/"+u.Name+".lib", u.dir+"/"+u.Name+".def"
	u.add(u.exportsStep([]string{def}, nil, func(exports []export, _ int64) ([][]byte, error) {
		if len(exports) > maxDLLExports {
			return nil, fmt.Errorf("exports matches %d symbols, but a DLL can export %d at most; narrow the patterns, or split the library", len(exports), maxDLLExports)
		}
		lines := make([]templates.DefExport, len(exports))
		for i, e := range exports {
			lines[i] = templates.DefExport{Name: e.Name, Data: e.Data}
		}
		text, err := templates.Def(file, lines)
		return [][]byte{text}, err
	}))
	u.addWindowsLinkStep(deviceObject, []string{"/DEF:" + def, "/IMPLIB:" + implib}, []string{def}, dll, implib)
	u.addOutput(Output{Name: u.Name, Path: u.publish(dll), ImportLibrary: u.publish(implib)})
}

// addWindowsLinkStep links the first of the outputs. exportArgs, which read exportFiles, are for a DLL.
func (u *unit) addWindowsLinkStep(deviceObject, exportArgs, exportFiles []string, outputs ...string) {
	linked := outputs[0]
	options := u.dir + "/link.rsp"
	objects := slices.Concat(deviceObject, u.compiled, u.Objects)
	u.add(steps.Write(u.project.Dir, options, utf16File(quotedLines(objects))))
	inputs := slices.Concat(objects, exportFiles, []string{options})

	args := []string{u.tools.linker, "/NOLOGO"}
	if !u.Program {
		args = append(args, "/DLL")
	}
	args = slices.Concat(args, []string{"/MACHINE:X64", "/INCREMENTAL:NO", "/Brepro"}, exportArgs, []string{"/OUT:" + linked, "@" + options})
	args = append(args, prefixed("/LIBPATH:", slices.Concat(u.LibDirs, u.tools.libDirs))...)
	for _, name := range slices.Concat(u.Libs, []string{"cudadevrt", u.cudart()}) {
		lib, found := name+".lib", u.findLib(u.libFiles(name)...)
		if u.project.library(name) != nil {
			lib = u.workDir(name) + "/" + lib
			found = lib
		}
		args = append(args, lib)
		if found != "" {
			inputs = append(inputs, found)
		}
	}
	if !u.StaticCRT {
		args = append(args, "/NODEFAULTLIB:LIBCMT") // NVIDIA's static libraries ask for it
	}
	pdb := u.pdbOf(linked)
	if pdb != "" {
		// The DLL names it without a folder, so that a debugger looks beside the DLL.
		args = append(args, "/PDB:"+pdb, "/PDBALTPATH:"+path.Base(pdb))
		outputs = append(outputs, pdb)
	}
	u.add(steps.Step{
		Label: "link " + path.Base(linked), Args: append(args, u.LinkFlags...), Inputs: inputs, Outputs: outputs,
		Key: u.identity + steps.Identity(u.tools.linker), Explain: u.explainLink, Discover: u.discoverLibraries(u.LinkFlags, ""),
	})
	if pdb != "" {
		u.publish(pdb)
	}
}

// pdbOf returns the file that takes a linked file's debug information,
// or "" if there is none, or if the user's flags say where it goes.
func (u *unit) pdbOf(file string) (pdb string) {
	for _, flag := range u.LinkFlags {
		name, value, _ := strings.Cut(strings.ToUpper(flag), ":")
		switch name {
		case "/PDB", "-PDB":
			return ""
		case "/DEBUG", "-DEBUG":
			pdb = strings.TrimSuffix(file, path.Ext(file)) + ".pdb"
			if u.Program {
				pdb = file + ".pdb" // a library may have the same name
			}
			if value == "NONE" || value == "DWARF" || value == "SYMTAB" {
				pdb = ""
			}
		}
	}
	return pdb
}

// utf16File is the one encoding in which link.exe reads any path, whatever the code page.
func utf16File(text []byte) (b []byte) {
	for _, unit := range utf16.Encode([]rune("\ufeff" + string(text))) {
		b = binary.LittleEndian.AppendUint16(b, unit)
	}
	return b
}
