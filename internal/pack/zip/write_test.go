package zip

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"testing/iotest"

	"github.com/cuthin/cuthin/internal/spool"
	"github.com/cuthin/cuthin/internal/testkit"
)

// compressible returns seeded bytes with repeats both near and far.
func compressible(seed uint64, size int) []byte {
	random := rand.New(rand.NewPCG(seed, 0))
	var data []byte
	for len(data) < size {
		data = fmt.Appendf(data, "%x ", random.IntN(1<<random.IntN(20)))
	}
	return data[:size]
}

func TestNewContents(t *testing.T) {
	s := newSpool(t)
	for i, data := range [][]byte{
		nil, {1}, compressible(1, page), compressible(2, minChunk), compressible(3, 2*maxChunk+1), make([]byte, 3*maxChunk),
	} {
		for _, method := range []uint16{Store, Deflate} {
			content, err := NewContent(t.Context(), s, method, bytes.NewReader(data))
			must(t, err)
			got, err := theirs(written(t, archiveOf(newEntry("a", content))))
			if !slices.Equal(got, []string{"a", string(data)}) {
				t.Errorf("case %d by method %d: other bytes came back: %v", i, method, err)
			}
		}
	}
}

func deflated(t *testing.T, s *spool.Spool, data []byte) []byte {
	t.Helper()
	content, err := NewContent(t.Context(), s, Deflate, bytes.NewReader(data))
	must(t, err)
	stored, err := io.ReadAll(content.Stored())
	must(t, err)
	return stored
}

func TestSharedPagesAreDeflatedOnceWithTheSameResult(t *testing.T) {
	host := compressible(1, 6<<20)
	a := slices.Concat(compressible(2, 3*page), host)
	b := slices.Concat(compressible(3, 50*page), host)

	shared := newSpool(t)
	deflated(t, shared, a)
	first := shared.Size()
	got := deflated(t, shared, b)
	if second := shared.Size() - first; second > first/3 {
		t.Errorf("the first file took %d bytes of the spool, and its twin %d more", first, second)
	}
	if !bytes.Equal(got, deflated(t, newSpool(t), b)) {
		t.Error("the bytes depend on the spool's history")
	}
}

// A process counts its cores once, so the test runs itself.
func TestBytesDoNotDependOnTheCores(t *testing.T) {
	const variable = "CUTHIN_TEST_DEFLATE_TO"
	if path := os.Getenv(variable); path != "" {
		testkit.WriteFile(t, path, deflated(t, newSpool(t), compressible(1, 4<<20)))
		return
	}
	with := func(cores string) []byte {
		path := filepath.Join(t.TempDir(), "deflated")
		cmd := exec.Command(os.Args[0], "-test.run="+t.Name())
		cmd.Env = append(os.Environ(), variable+"="+path, "GOMAXPROCS="+cores)
		must(t, cmd.Run())
		return testkit.ReadFile(t, path)
	}
	if !bytes.Equal(with("1"), with("7")) {
		t.Error("one core and seven give other bytes")
	}
}

func TestDeflateStops(t *testing.T) {
	s := newSpool(t)
	failing := io.MultiReader(bytes.NewReader(make([]byte, 2*maxChunk)), iotest.ErrReader(io.ErrUnexpectedEOF))
	_, err := NewContent(t.Context(), s, Deflate, failing)
	wantError(t, err, "unexpected EOF")

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	endless := rand.NewChaCha8([32]byte{})
	_, err = NewContent(ctx, s, Deflate, endless)
	wantError(t, err, "canceled")
}

// More than 65,535 members need ZIP64. Members and archives over 4 GiB are tested under the tag large.
func TestManyMembers(t *testing.T) {
	const n = 1<<16 + 1
	var a Archive
	content := ContentOf(Deflate, []byte("x"))
	for i := range n {
		a.Entries = append(a.Entries, newEntry(fmt.Sprint("pkg/", i), content))
	}
	data := written(t, &a)
	back, err := readAll(data)
	must(t, err)
	if len(back.Entries) != n {
		t.Errorf("read %d members, want %d", len(back.Entries), n)
	}
	got := testkit.Run(t, "", testkit.PyTool(t, "python"), "-c", `
import sys, zipfile
archive = zipfile.ZipFile(sys.argv[1])
print(len(archive.namelist()), archive.read("pkg/65536"))`, testkit.WriteFile(t, filepath.Join(t.TempDir(), "many.zip"), data))
	if want := fmt.Sprintf("%d b'x'\n", n); got != want {
		t.Errorf("Python read %q, want %q", got, want)
	}
}
