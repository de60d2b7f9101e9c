package e2e

import (
	"archive/zip"
	"bytes"
	"encoding/binary"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cuthin/cuthin/internal/testkit"
)

func zipAt(t *testing.T, offset int) []byte {
	var out bytes.Buffer
	w := zip.NewWriter(&out)
	w.SetOffset(int64(offset))
	member, err := w.CreateHeader(&zip.FileHeader{Name: "payload"})
	if err == nil {
		_, err = member.Write(bytes.Repeat([]byte("payload"), 3000))
	}
	if err == nil {
		err = w.SetComment(strings.Repeat("comment", 3000))
	}
	if err != nil || w.Close() != nil {
		t.Fatal("cannot write the ZIP", err)
	}
	return out.Bytes()
}

// withPyInstallerCookie ends contents as PyInstaller ends an archive: with the length of it all, among other fields.
func withPyInstallerCookie(contents []byte) []byte {
	cookie := make([]byte, 88)
	copy(cookie, "MEI\x0c\x0b\x0a\x0b\x0e")
	binary.BigEndian.PutUint32(cookie[8:], uint32(len(contents)+len(cookie)))
	return slices.Concat(contents, cookie)
}

func TestThinPEOverlays(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	program := testkit.ReadFile(t, linkPE(t, dir, "plain.exe", "")) // it ends with COFF symbols
	cuthin := testkit.Cuthin(t)
	r := testkit.Try(t, dir, nil, cuthin, "thin", "plain.exe", "--arch", "80", "--dry-run")
	if r.Code != 0 || strings.Contains(r.Stderr, "overlay") {
		t.Errorf("the symbol table was taken for an overlay: exit %d: %s", r.Code, r.Stderr)
	}

	at, le := len(program), binary.LittleEndian
	payload := bytes.Repeat([]byte("payload"), 3000)
	padding := make([]byte, 512-at%512)
	testkit.WriteFile(t, filepath.Join(dir, "payload"), payload)
	testkit.Run(t, dir, testkit.Tool(t, "cmake"), "-E", "tar", "cf", "payload.7z", "--format=7zip", "payload")
	sevenZip := testkit.ReadFile(t, filepath.Join(dir, "payload.7z"))
	for name, c := range map[string]struct {
		overlay  []byte
		anchored bool
	}{
		"plain":                 {payload, true},
		"length":                {le.AppendUint64(slices.Clone(payload), uint64(len(payload))), true},
		"relative-zip":          {zipAt(t, 0), false},
		"padded-zip":            {slices.Concat(padding, zipAt(t, 0), make([]byte, 7)), false},
		"7z":                    {sevenZip, false},
		"7z-installer":          {append([]byte(";!@Install@!UTF-8!\r\nTitle=\"a\"\r\n;!@InstallEnd@!\r\n"), sevenZip...), false},
		"pyinstaller":           {withPyInstallerCookie(payload), false},
		"data-then-zip":         {slices.Concat(payload, zipAt(t, 0)), true},
		"zip-then-data":         {slices.Concat(zipAt(t, 0), payload), true},
		"data-then-7z":          {append([]byte("data"), sevenZip...), true},
		"7z-then-data":          {slices.Concat(sevenZip, payload), true},
		"data-then-pyinstaller": {slices.Concat(payload, withPyInstallerCookie(payload)), true},
		"absolute-zip":          {zipAt(t, at), true},
		"trailer":               {le.AppendUint64(slices.Clone(payload), uint64(at)), true},
		"big-endian":            {binary.BigEndian.AppendUint32(slices.Clone(payload), uint32(at)), true},
		"text":                  {fmt.Appendf(slices.Clone(payload), "offset=%010d\n", at), true},
		"header":                {append(le.AppendUint32([]byte("DATA"), uint32(at+8)), payload...), true},
		"after-padding":         {le.AppendUint32(slices.Concat(padding, payload), uint32(at+len(padding))), true},
	} {
		testkit.WriteFile(t, filepath.Join(dir, name+".exe"), slices.Concat(program, c.overlay))
		args := []string{"thin", name + ".exe", "-v", "--arch", "80", "-o", name + ".out"}
		if c.anchored {
			r := testkit.Try(t, dir, nil, cuthin, args...)
			left, _ := filepath.Glob(filepath.Join(dir, "*"+name+".out*"))
			if r.Code != 1 || !strings.Contains(r.Stderr, "--move-overlay") || len(left) > 0 {
				t.Errorf("%s: exit %d, leaving %v: %s", name, r.Code, left, r.Stderr)
			}
			args = append(args, "--move-overlay")
		}
		r := testkit.Try(t, dir, nil, cuthin, args...)
		if r.Code != 0 || !strings.Contains(r.Stderr, "moved to a new file offset") {
			t.Fatalf("%s: exit %d: %s", name, r.Code, r.Stderr)
		}
		if !bytes.HasSuffix(testkit.ReadFile(t, filepath.Join(dir, name+".out")), c.overlay) {
			t.Errorf("%s: the overlay changed", name)
		}
	}
}
