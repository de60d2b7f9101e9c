package e2e

import (
	"bytes"
	"debug/pe"
	"encoding/binary"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cuthin/cuthin/internal/testkit"
)

const mingw = "x86_64-w64-mingw32-gcc"

// checkPE applies, with debug/pe, the rules that Windows enforces and wine does
// not. It returns the preferred base.
func checkPE(t *testing.T, path string) uint64 {
	t.Helper()
	data := testkit.ReadFile(t, path)
	f, err := pe.NewFile(bytes.NewReader(data))
	if err != nil {
		t.Fatal(err)
	}
	o := f.OptionalHeader.(*pe.OptionalHeader64)
	up := func(n, align uint32) uint32 { return (n + align - 1) / align * align }
	rva, offset := up(o.SizeOfHeaders, o.SectionAlignment), o.SizeOfHeaders
	for _, s := range f.Sections {
		if s.VirtualAddress != rva {
			t.Errorf("%s is at RVA %#x, not adjacent at %#x", s.Name, s.VirtualAddress, rva)
		}
		if s.Size > 0 && (s.Offset != offset || s.Size%o.FileAlignment != 0 || s.Size > up(s.VirtualSize, o.FileAlignment)) {
			t.Errorf("%s has %#x bytes at %#x; the section before ends at %#x", s.Name, s.Size, s.Offset, offset)
		}
		rva, offset = rva+up(s.VirtualSize, o.SectionAlignment), offset+s.Size
	}
	if rva != o.SizeOfImage || int(offset) > len(data) {
		t.Errorf("the sections end at RVA %#x and offset %#x; SizeOfImage is %#x, the file %#x", rva, offset, o.SizeOfImage, len(data))
	}

	at := binary.LittleEndian.Uint32(data[0x3c:]) + 88
	clear(data[at : at+4])
	sum := uint32(0)
	for word := range slices.Chunk(data, 2) {
		sum += uint32(binary.LittleEndian.Uint16(append(word[:len(word):len(word)], 0)))
		sum = sum&0xffff + sum>>16
	}
	if sum += uint32(len(data)); o.CheckSum != 0 && o.CheckSum != sum {
		t.Errorf("the checksum is %#x, want %#x", o.CheckSum, sum)
	}
	return o.ImageBase
}

// runPE returns the report of a program, or of a DLL loaded at another base.
func runPE(t *testing.T, wine *testkit.Wine, path string) string {
	t.Helper()
	base, dir := checkPE(t, path), filepath.Dir(path)
	if filepath.Ext(path) == ".exe" {
		return wine.Run(t, dir, path)
	}
	testkit.Run(t, dir, testkit.Tool(t, mingw), "-o", "load_dll.exe", fixtureSrc(t, "load_dll.c"))
	return wine.Run(t, dir, filepath.Join(dir, "load_dll.exe"), filepath.Base(path), fmt.Sprint(base))
}

// linkPE links the COFF objects, or the fixtures, into dir/name. The flags are mingw's, or lld-link's.
func linkPE(t *testing.T, dir, name, flags string, objects ...string) string {
	if objects == nil {
		objects = []string{fixtureBin(t, "scale.obj"), fixtureBin(t, "shift.obj")}
	}
	sources := []string{fixtureSrc(t, "probe.c")}
	if filepath.Ext(name) == ".exe" {
		sources = append(sources, fixtureSrc(t, "main.c"))
	}
	cc := testkit.Tool(t, mingw)
	if !strings.HasPrefix(flags, "/") {
		args := append(strings.Fields(flags), "-O1", "-o", name, objects[0])
		if strings.Contains(flags, "-D") {
			args = append(args, directFlags(t)...)
		}
		testkit.Run(t, dir, cc, slices.Concat(args, objects[1:], sources)...)
		return filepath.Join(dir, name)
	}
	args := slices.Concat(strings.Fields(flags), []string{"/nodefaultlib", "/out:" + name}, objects)
	for i, source := range sources {
		args = append(args, fmt.Sprintf("host%d.obj", i))
		testkit.Run(t, dir, testkit.Tool(t, "clang-19"), "--target=x86_64-pc-windows-msvc", "-O1", "-ffreestanding", "-c", source, "-o", args[len(args)-1])
	}
	msvcrt := strings.TrimSpace(testkit.Run(t, dir, cc, "-print-file-name=libmsvcrt.a"))
	testkit.Run(t, dir, testkit.Tool(t, "lld-link-19", "lld-link"), append(args, msvcrt)...)
	return filepath.Join(dir, name)
}

func TestThinPELayouts(t *testing.T) {
	t.Parallel()
	wine := testkit.StartWine(t)
	for title, l := range map[string]struct{ name, flags string }{
		"lld-link DLL":       {"a.dll", "/dll /noentry /release /debug /pdbaltpath:a.pdb"},
		"lld-link EXE":       {"a.exe", "/entry:main /subsystem:console"},
		"lld-link fixed EXE": {"a.exe", "/entry:main /subsystem:console /fixed"},
		"mingw DLL":          {"a.pyd", "-shared -Wl,--enable-long-section-names,--build-id"},
		"mingw EXE":          {"a.exe", "-s"},
		"direct":             {"a.node", "-shared -DWRAPPED -Wl,--build-id"},
		"direct from data":   {"a.dll", "-shared -DWRAPPED -DTABLE"},
		"deep":               {"a.dll", `-shared -DSECTION=".rdata"`},
	} {
		t.Run(title, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			fat := linkPE(t, dir, l.name, l.flags)
			const overlay = "an installer's payload"
			testkit.WriteFile(t, fat, append(testkit.ReadFile(t, fat), overlay...))
			out := filepath.Join(dir, "thin", l.name)
			args := []string{"thin", fat, "--arch", "80", "-o", out, "--move-overlay"}
			if title == "deep" {
				args = append(args, "--deep")
			}
			mustCuthin(t, dir, args...)

			want := onlySM80(t, runPE(t, wine, linkPE(t, dir, l.name, l.flags)))
			if got := runPE(t, wine, out); got != want {
				t.Errorf("the thinned file reports\n%s\nwant\n%s", got, want)
			}
			if saved := fileSize(t, fat) - fileSize(t, out); saved < int64(strings.Count(want, "\n")-1)*80<<10 {
				t.Errorf("only %d bytes were saved", saved)
			}
			if !bytes.HasSuffix(testkit.ReadFile(t, out), []byte(overlay)) {
				t.Error("the overlay is gone")
			}
			// Every symbol keeps its address, and the debug record its contents.
			nm := testkit.Tool(t, "llvm-nm-19", "llvm-nm")
			if a, b := testkit.Run(t, dir, nm, fat), testkit.Run(t, dir, nm, out); a != b {
				t.Errorf("llvm-nm lists other symbols")
			}
			debug := testkit.Run(t, dir, "x86_64-w64-mingw32-objdump", "-p", out)
			if wantsRecord := strings.Contains(l.flags, "debug") || strings.Contains(l.flags, "build-id"); wantsRecord && !strings.Contains(debug, "format RSDS") {
				t.Errorf("objdump no longer finds the debug record")
			}
		})
	}
}

func TestThinSignedPE(t *testing.T) {
	t.Parallel()
	dir, signer := t.TempDir(), testkit.Tool(t, "osslsigncode")
	testkit.Run(t, dir, testkit.Tool(t, "openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test", "-keyout", "key.pem", "-out", "cert.pem")
	sign := func(in, out string) {
		testkit.Run(t, dir, signer, "sign", "-certs", "cert.pem", "-key", "key.pem", "-in", in, "-out", out)
	}
	sign(fixtureBin(t, "sample.dll"), "signed.dll")

	r := testkit.Try(t, dir, nil, testkit.Cuthin(t), "thin", "signed.dll", "--arch", "80", "-o", "out.dll")
	if left, _ := filepath.Glob(filepath.Join(dir, "*out.dll*")); r.Code != 1 || !strings.Contains(r.Stderr, "--drop-signature") || len(left) > 0 {
		t.Fatalf("exit %d, leaving %v: %s", r.Code, left, r.Stderr)
	}
	mustCuthin(t, dir, "thin", "signed.dll", "--arch", "80", "-o", "out.dll", "--drop-signature")
	mustCuthin(t, dir, "thin", fixtureBin(t, "sample.dll"), "--arch", "80", "-o", "plain.dll")
	if !bytes.Equal(testkit.ReadFile(t, filepath.Join(dir, "out.dll")), testkit.ReadFile(t, filepath.Join(dir, "plain.dll"))) {
		t.Error("the result differs from that of the unsigned DLL")
	}
	const late = "appended after signing"
	testkit.WriteFile(t, filepath.Join(dir, "late.dll"), append(testkit.ReadFile(t, filepath.Join(dir, "signed.dll")), late...))
	mustCuthin(t, dir, "thin", "late.dll", "--arch", "80", "-o", "kept.dll", "--drop-signature", "--move-overlay")
	if !bytes.HasSuffix(testkit.ReadFile(t, filepath.Join(dir, "kept.dll")), []byte(late)) {
		t.Error("the data after the signature is gone")
	}
	sign("out.dll", "again.dll")
	testkit.Run(t, dir, signer, "verify", "-CAfile", "cert.pem", "-in", "again.dll")
}
