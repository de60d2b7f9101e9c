package pack

import (
	"context"
	"io"
)

const (
	aheadBuffers = 6
	aheadSize    = 256 << 10
)

// Ahead reads r on a goroutine of its own, a little ahead of the reader that it
// returns, so that whatever r computes takes another core. Both stop when ctx ends.
func Ahead(ctx context.Context, r io.Reader) io.Reader {
	a := &ahead{ctx: ctx, full: make(chan filled, aheadBuffers), free: make(chan []byte, aheadBuffers)}
	for range aheadBuffers {
		a.free <- nil
	}
	go a.run(r)
	return a
}

type ahead struct {
	ctx     context.Context
	full    chan filled
	free    chan []byte
	current filled
}

type filled struct {
	buffer, unread []byte
	err            error
}

func (a *ahead) run(r io.Reader) {
	for {
		select {
		case <-a.ctx.Done():
			return
		case buffer := <-a.free:
			if buffer == nil {
				buffer = make([]byte, aheadSize)
			}
			n, err := Fill(r, buffer)
			a.full <- filled{buffer, buffer[:n], err}
			if err != nil {
				return
			}
		}
	}
}

func (a *ahead) Read(b []byte) (int, error) {
	for len(a.current.unread) == 0 {
		if a.current.err != nil {
			return 0, a.current.err
		}
		if a.current.buffer != nil {
			a.free <- a.current.buffer
		}
		select {
		case a.current = <-a.full:
		case <-a.ctx.Done():
			a.current = filled{err: a.ctx.Err()}
		}
	}
	n := copy(b, a.current.unread)
	a.current.unread = a.current.unread[n:]
	return n, nil
}

// Fill is [io.ReadFull] with r's own error, so that a stream which ends can be told from one that is cut short.
func Fill(r io.Reader, buffer []byte) (n int, err error) {
	for n < len(buffer) && err == nil {
		var more int
		more, err = r.Read(buffer[n:])
		n += more
	}
	return n, err
}
