package e2e

import (
	"bytes"
	"encoding/binary"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/binfmt/ar"
	"github.com/cuthin/cuthin/internal/testkit"
)

// Each input is small, or cheap to make, and would cost much to believe. The
// kernel ends the command if it takes over 512 MiB or 30 seconds of CPU time.
func TestLimitsAreRefusedCheaply(t *testing.T) {
	t.Parallel()
	// A race-enabled program maps far more than it uses.
	cuthin, prlimit := testkit.PlainCuthin(t), testkit.Tool(t, "prlimit")
	le := binary.LittleEndian
	entry := func(flags uint64, payload []byte, plainSize uint64) []byte {
		b := make([]byte, 64)
		le.PutUint16(b, uint16(fatbin.Cubin))
		le.PutUint32(b[0x04:], 64)
		le.PutUint64(b[0x08:], uint64(len(payload)))
		le.PutUint32(b[0x10:], uint32(len(payload)))
		le.PutUint32(b[0x1c:], 80)
		le.PutUint64(b[0x28:], flags)
		le.PutUint64(b[0x38:], plainSize)
		return append(b, payload...)
	}
	fatbinOf := func(entries []byte) []byte { return append(fatbin.Header(int64(len(entries))), entries...) }

	nested := testkit.ReadFile(t, fixtureBin(t, "scale.o"))
	for range 5 {
		nested, _ = ar.Create([]ar.File{{Name: "inner.a", Data: nested}})
	}
	sections := testkit.ReadFile(t, fixtureBin(t, "scale.o"))
	le.PutUint16(sections[0x3c:], 0) // the count is then in the first section header
	le.PutUint64(sections[le.Uint64(sections[0x28:])+0x20:], 1<<40)

	encoder, _ := zstd.NewWriter(nil)
	bomb := bytes.Repeat(encoder.EncodeAll(make([]byte, 16<<20), nil), 256) // 4 GiB of zeros
	ptxBomb := fatbinOf(entry(1<<15, bomb, 1000))
	le.PutUint16(ptxBomb[16:], uint16(fatbin.PTX))

	for name, c := range map[string]struct {
		data []byte
		want string
	}{
		"entries in a fatbin": {fatbinOf(bytes.Repeat(entry(0, nil, 0), 1<<16+1)), "more than 65536 entries"},
		"fatbins":             {bytes.Repeat(fatbin.Header(0), 1<<20+1), "more than 1048576 fatbins"},
		"stated size":         {fatbinOf(entry(1<<13, make([]byte, 8), 1<<31)), "limit is 1073741824"},
		"LZ4 ratio":           {fatbinOf(entry(1<<13, make([]byte, 8), 1<<30)), "claims that 8 of its 8 bytes"},
		"real size":           {ptxBomb, "does not decompress to the 1000 bytes"},
		"nesting":             {nested, "nested more than 4 deep"},
		"sections":            {sections, "limit is 1048576"},
	} {
		dir := t.TempDir()
		r := testkit.Try(t, dir, nil, prlimit, "--data=536870912", "--cpu=30", cuthin, "thin",
			testkit.WriteFile(t, filepath.Join(dir, "in"), c.data), "--arch", "80", "--compress", "zstd", "--precompile", "-o", "out")
		if left, _ := os.ReadDir(dir); r.Code != 1 || !strings.Contains(r.Stderr, c.want) || len(left) != 1 {
			t.Errorf("%s: exit %d, %d files: %.300s", name, r.Code, len(left), r.Stderr)
		}
	}
}
