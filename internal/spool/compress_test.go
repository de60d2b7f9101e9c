package spool

import (
	"bytes"
	"compress/flate"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
)

func inflate(method Method, stored io.Reader) ([]byte, error) {
	switch method {
	case Deflate:
		stored = flate.NewReader(io.MultiReader(stored, strings.NewReader(LastBlock)))
	case Zstd:
		decoder, err := zstd.NewReader(stored)
		if err != nil {
			return nil, err
		}
		defer decoder.Close()
		stored = decoder
	}
	return io.ReadAll(stored)
}

// However bytes are cut, their pieces join into one stream of them, with their size and CRC.
func FuzzJoin(f *testing.F) {
	f.Add([]byte{}, uint64(0))
	f.Add([]byte("x"), uint64(1))
	f.Add(bytes.Repeat([]byte("some text, "), 30_000), uint64(2))
	noise := make([]byte, 600_000)
	rand.NewChaCha8([32]byte{}).Read(noise)
	f.Add(noise, uint64(3))
	f.Fuzz(func(t *testing.T, data []byte, seed uint64) {
		s, err := New()
		if err != nil {
			t.Fatal(err)
		}
		defer s.Close()
		random := rand.New(rand.NewPCG(seed, 0))
		for _, method := range []Method{Plain, Deflate, Zstd} {
			var pieces []*Piece
			for rest := data; len(rest) > 0; {
				size := random.IntN(len(rest) + 1)
				pieces = append(pieces, s.Compress(method, rest[:size]))
				rest = rest[size:]
			}
			all, err := Join(pieces...)
			if want := crc32.ChecksumIEEE(data); err != nil || all.CRC != want || all.Size != int64(len(data)) {
				t.Fatalf("method %d: %d bytes with the CRC %08x, %v; want %d with %08x", method, all.Size, all.CRC, err, len(data), want)
			}
			got, err := inflate(method, io.NewSectionReader(all.Stored, 0, all.Stored.Size()))
			if err != nil || !bytes.Equal(got, data) {
				t.Fatalf("method %d: other bytes came back: %v", method, err)
			}
		}
	})
}

func TestJoinTellsOfAFailedWrite(t *testing.T) {
	s, err := New()
	if err != nil {
		t.Fatal(err)
	}
	s.Close()
	for _, method := range []Method{Plain, Deflate, Zstd} {
		if _, err := Join(s.Compress(method, []byte("text"))); err == nil {
			t.Errorf("method %d: a closed spool took a piece", method)
		}
	}
}
