//go:build large

package zip

import (
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/cuthin/cuthin/internal/splice"
	"github.com/cuthin/cuthin/internal/testkit"
)

// One member is stored at over 4 GiB, one inflates to that size, and the rest lies beyond it.
func TestZIP64(t *testing.T) {
	var zeros splice.Plan
	zeros.Zeros(4<<30 + 1)
	small, err := NewContent(t.Context(), newSpool(t), Deflate, io.NewSectionReader(&zeros, 0, zeros.Size()))
	must(t, err)
	stored := Content{Size: small.Size, crc: small.crc, from: &zeros, storedSize: small.Size}
	plan := archiveOf(newEntry("a", stored), newEntry("b", small)).Plan()

	file, err := os.Create(filepath.Join(t.TempDir(), "big.zip"))
	must(t, err)
	defer file.Close()
	must(t, plan.Store(t.Context(), file))
	back, err := Read(file, plan.Size())
	must(t, err)
	for _, e := range back.Entries {
		must(t, inflate(io.Discard, e.Content))
	}
	got := testkit.Run(t, "", testkit.PyTool(t, "python"), "-c", `
import sys, zipfile
with zipfile.ZipFile(sys.argv[1]) as z:
    print(z.testzip(), z.getinfo("a").file_size, z.getinfo("b").file_size, z.getinfo("b").header_offset > 2**32)`, file.Name())
	if want := "None 4294967297 4294967297 True\n"; got != want {
		t.Errorf("Python read %q, want %q", got, want)
	}
}
