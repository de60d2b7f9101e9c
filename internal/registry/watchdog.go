package registry

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"
)

// A watchdog ends a request that the server keeps waiting. Time that we take ourselves does not count.
type watchdog struct {
	ctx            context.Context
	cancel         context.CancelCauseFunc
	host           string
	silence, limit time.Duration

	mu                 sync.Mutex
	sending, receiving *time.Timer
	isSent             bool
}

func (w *watchdog) start(timer **time.Timer) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case w.isSent && timer == &w.sending:
	case *timer != nil:
		(*timer).Reset(w.limit)
	default:
		*timer = time.AfterFunc(w.limit, func() {
			w.cancel(&brokenError{fmt.Errorf("%s was silent for %v", w.host, w.limit), w.silence})
		})
	}
}

// endSending stops the first timer for good, though the transport may still be reading the body.
func (w *watchdog) endSending() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.isSent = true
	w.sending.Stop()
}

func (w *watchdog) broken(err error) error {
	if silent, ok := errors.AsType[*brokenError](context.Cause(w.ctx)); ok {
		return silent
	}
	broken := &brokenError{error: err}
	if e, ok := errors.AsType[net.Error](err); ok && e.Timeout() {
		broken.silence = w.silence
	}
	return broken
}

// A watchedBody is that of a request. It is read whenever the server has taken more.
type watchedBody struct {
	io.ReadCloser
	w *watchdog
}

func (b *watchedBody) Read(p []byte) (int, error) {
	b.w.sending.Stop()
	defer b.w.start(&b.w.sending)
	return b.ReadCloser.Read(p)
}

// A watchedAnswer is the body of a response.
type watchedAnswer struct {
	io.ReadCloser
	w *watchdog
}

func (a *watchedAnswer) Read(p []byte) (int, error) {
	a.w.start(&a.w.receiving)
	n, err := a.ReadCloser.Read(p)
	a.w.receiving.Stop()
	if err != nil && err != io.EOF {
		err = a.w.broken(err)
	}
	return n, err
}

func (a *watchedAnswer) Close() error {
	defer a.w.cancel(nil)
	return a.ReadCloser.Close()
}
