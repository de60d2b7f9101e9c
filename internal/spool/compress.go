package spool

import (
	"bufio"
	"crypto/sha256"
	"hash/crc32"
	"runtime"
	"sync"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/zstd"

	"github.com/cuthin/cuthin/internal/splice"
)

// A long stream is compressed in pieces, each on its own core. A piece is one zstd
// frame, or deflate blocks that end on a byte, so the pieces in order are one ordinary
// stream. The result depends on where the caller cuts, and not on the number of cores.

// A Method is a way to compress.
type Method int

// The methods.
const (
	Plain Method = iota
	Deflate
	Zstd
)

const (
	// DeflateLevel is that of all that cuthin deflates.
	DeflateLevel = 7
	// LastBlock ends a deflate stream.
	LastBlock = "\x03\x00"
	// ZstdWindow is the largest piece that zstd makes full use of.
	ZstdWindow = 8 << 20
)

// A worker is the memory for one piece in flight. With zstd, that is over twice the piece.
type worker struct {
	in    []byte
	out   *bufio.Writer
	flate *flate.Writer
	zstd  *zstd.Encoder
}

var idleWorkers = sync.OnceValue(func() map[Method]chan *worker {
	pools := map[Method]chan *worker{}
	cores := runtime.GOMAXPROCS(0)
	for method, count := range map[Method]int{Plain: 2, Deflate: min(cores+1, 16), Zstd: min(cores, 3)} {
		pools[method] = make(chan *worker, count)
		for range count {
			pools[method] <- new(worker)
		}
	}
	return pools
})

// A Piece is bytes that are being compressed.
type Piece struct {
	done   chan struct{}
	size   int64
	crc    uint32
	stored *splice.Plan
	err    error
}

// Compress starts to compress a copy of data, as soon as a worker is free.
func (s *Spool) Compress(method Method, data []byte) *Piece {
	return s.start(method, data, 0, func(w *worker) (*splice.Plan, error) { return s.compress(w, method, 0) })
}

// DeflateChunk is [Spool.Compress] for data[window:], which may refer to the bytes
// before it. A chunk that the spool has had before is not deflated again.
func (s *Spool) DeflateChunk(data []byte, window int) *Piece {
	type key struct {
		sum    [sha256.Size]byte
		window int
	}
	return s.start(Deflate, data, window, func(w *worker) (*splice.Plan, error) {
		deflate := sync.OnceValues(func() (*splice.Plan, error) { return s.compress(w, Deflate, window) })
		first, _ := s.chunks.LoadOrStore(key{sha256.Sum256(w.in), window}, deflate)
		return first.(func() (*splice.Plan, error))()
	})
}

func (s *Spool) start(method Method, data []byte, window int, work func(*worker) (*splice.Plan, error)) *Piece {
	idle := idleWorkers()[method]
	w := <-idle
	w.in = append(w.in[:0], data...)
	p := &Piece{done: make(chan struct{}), size: int64(len(data) - window)}
	s.working.Go(func() {
		p.crc = crc32.ChecksumIEEE(w.in[window:])
		p.stored, p.err = work(w)
		idle <- w
		close(p.done)
	})
	return p
}

func (s *Spool) compress(w *worker, method Method, window int) (*splice.Plan, error) {
	if w.out == nil {
		w.out = bufio.NewWriterSize(nil, 256<<10)
	}
	// The buffer keeps its first error for Flush, and the encoders have none of their own.
	part := s.NewPart()
	w.out.Reset(part)
	switch method {
	case Deflate:
		if w.flate == nil {
			w.flate, _ = flate.NewWriter(nil, DeflateLevel)
		}
		w.flate.ResetDict(w.out, w.in[:window])
		w.flate.Write(w.in[window:])
		w.flate.Flush()
	case Zstd:
		if w.zstd == nil {
			w.zstd, _ = zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedBetterCompression), zstd.WithWindowSize(ZstdWindow),
				zstd.WithEncoderConcurrency(1), zstd.WithLowerEncoderMem(true))
		}
		w.zstd.ResetContentSize(w.out, int64(len(w.in)))
		w.zstd.Write(w.in)
		w.zstd.Close()
	default:
		w.out.Write(w.in)
	}
	return &part.Plan, w.out.Flush()
}

// Joined is pieces, one after another.
type Joined struct {
	Stored *splice.Plan
	// Size and CRC are those of the bytes that were compressed.
	Size int64
	CRC  uint32
}

// Join waits for the pieces.
func Join(pieces ...*Piece) (Joined, error) {
	all := Joined{Stored: new(splice.Plan)}
	for _, p := range pieces {
		<-p.done
		if p.err != nil {
			return all, p.err
		}
		all.Stored.Append(p.stored)
		all.Size += p.size
		all.CRC = shiftCRC(all.CRC, p.size) ^ p.crc
	}
	return all, nil
}

// shiftCRC returns what a CRC adds to that of a stream which goes on for n more bytes.
// A CRC is a polynomial, and each further byte multiplies it by x^8.
func shiftCRC(crc uint32, n int64) uint32 {
	const xToThe8 = 1 << (31 - 8) // the lowest power has the highest bit
	for power := uint32(xToThe8); n > 0; n >>= 1 {
		if n&1 != 0 {
			crc = multiply(crc, power)
		}
		power = multiply(power, power)
	}
	return crc
}

func multiply(a, b uint32) (product uint32) {
	for ; a != 0; a <<= 1 {
		product ^= b * (a >> 31)
		b = b>>1 ^ crc32.IEEE*(b&1)
	}
	return product
}
