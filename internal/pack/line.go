package pack

import (
	"context"
	"io"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"
)

// These bound what waits in a [Line].
const (
	lineLength = 4096
	lineMemory = 12 << 20
	// A member in a scratch file takes a share of lineDisk. However large they are,
	// three fit: one being copied, one in a worker's hands, and one taking its turn.
	lineDisk = 768 << 20
	minShare = lineDisk / maxWorkers
	maxShare = lineDisk / 3
	// lineChunk is how much of a stream that only passes through takes one turn.
	lineChunk = 256 << 10
)

// A Line works through members that come once and in order, as those of a tar
// archive do. Reading, working and writing overlap: members are copied aside as
// they come, visited in parallel, and then take their turns in the order of coming.
type Line struct {
	ctx          context.Context
	turns        chan turn
	workers      chan struct{}
	memory, disk *semaphore.Weighted
	chunks       chan []byte // to use again
}

// A turn is a step that is taken in order.
type turn struct {
	ready   chan struct{} // if set, it is closed once the step can be taken
	take    func() error
	release func()
}

// InOrder calls feed to fill a line, and returns once every turn has been taken or one has failed.
func InOrder(ctx context.Context, feed func(context.Context, *Line) error) error {
	group, ctx := errgroup.WithContext(ctx)
	l := &Line{
		ctx: ctx, turns: make(chan turn, lineLength), workers: make(chan struct{}, Workers()),
		memory: semaphore.NewWeighted(lineMemory), disk: semaphore.NewWeighted(lineDisk), chunks: make(chan []byte, lineMemory/lineChunk),
	}
	group.Go(func() error {
		defer close(l.turns)
		return feed(ctx, l)
	})
	group.Go(func() error {
		for t := range l.turns {
			if err := t.finish(ctx); err != nil {
				return err
			}
		}
		return nil
	})
	err := group.Wait()
	for t := range l.turns {
		t.finish(ctx) // ctx has ended, so this only releases
	}
	return err
}

func (t turn) finish(ctx context.Context) error {
	if t.ready != nil {
		<-t.ready
	}
	defer t.release()
	if err := ctx.Err(); err != nil {
		return err
	}
	return t.take()
}

func (l *Line) join(t turn) error {
	select {
	case l.turns <- t:
		return nil
	case <-l.ctx.Done():
		return t.finish(l.ctx)
	}
}

// Then calls take in its turn. size is the memory that it holds until then.
func (l *Line) Then(size int, take func() error) error {
	share := min(int64(size), lineMemory)
	if err := l.memory.Acquire(l.ctx, share); err != nil {
		return err
	}
	return l.join(turn{take: take, release: func() { l.memory.Release(share) }})
}

// Copy reads all of r, which is expected to hold size bytes, and writes it to w in its turn.
func (l *Line) Copy(w io.Writer, r io.Reader, size int64) error {
	for {
		chunk := l.newChunk(size)
		n, readErr := Fill(r, chunk)
		err := l.Then(len(chunk), func() error {
			defer l.keepChunk(chunk)
			_, err := w.Write(chunk[:n])
			return err
		})
		switch {
		case err != nil || readErr == io.EOF:
			return err
		case readErr != nil:
			return readErr
		case int64(n) > size:
			size = lineChunk
		}
	}
}

func (l *Line) newChunk(size int64) []byte {
	if size < lineChunk {
		return make([]byte, size+1) // with room to meet the end
	}
	select {
	case chunk := <-l.chunks:
		return chunk
	default:
		return make([]byte, lineChunk)
	}
}

func (l *Line) keepChunk(chunk []byte) {
	if len(chunk) == lineChunk && len(l.chunks) < cap(l.chunks) {
		l.chunks <- chunk
	}
}

// Visit loads a member. It calls work on a worker, and then take in its turn. The contents are good until take returns.
func (l *Line) Visit(m *Member, work func(context.Context, *Contents), take func() error) error {
	room, share := l.memory, m.Size
	if m.Size > smallMember {
		room, share = l.disk, min(max(m.Size, minShare), maxShare)
	}
	if err := room.Acquire(l.ctx, share); err != nil {
		return err
	}
	contents, err := m.Load(l.ctx, func(*Member, []byte) bool { return true })
	if err != nil {
		return err
	}
	t := turn{ready: make(chan struct{}), take: take, release: func() {
		contents.Close()
		room.Release(share)
	}}
	l.workers <- struct{}{}
	go func() {
		defer close(t.ready)
		work(l.ctx, contents)
		<-l.workers
	}()
	return l.join(t)
}
