package registry

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
)

const (
	// patience is how long one piece of work may spend in pauses and silences before it is given up.
	patience = 5 * time.Minute
	// askedPatience takes its place where the registry has said how long to wait.
	askedPatience = 15 * time.Minute
	longestPause  = 30 * time.Second
	// triesOfStranger is for a registry that has never answered, whose name may well be mistyped.
	triesOfStranger = 4
)

// A brokenError is a failure of the connection.
type brokenError struct {
	error
	silence time.Duration // that led to it
}

func (e *brokenError) Unwrap() error { return e.error }

// A busyError is an answer that means "not now".
type busyError struct {
	error
	status int
	asked  time.Duration // by Retry-After
}

// busyStatuses ends with those of nginx and Cloudflare.
var busyStatuses = []int{408, 429, 500, 502, 503, 504, 499, 520, 521, 522, 523, 524}

// retryAfter reads the header of that name, which holds seconds or a date.
func retryAfter(header http.Header) time.Duration {
	text := header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(text, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second
	}
	then, err := http.ParseTime(text)
	if err != nil {
		return 0
	}
	// The server's clock may differ from ours.
	now, err := http.ParseTime(header.Get("Date"))
	if err != nil {
		now = time.Now()
	}
	return max(0, then.Sub(now))
}

// isLostUpload reports whether the registry has forgotten an upload, or has another idea of how far it is.
func isLostUpload(err error) bool {
	e, ok := errors.AsType[*transport.Error](err)
	if !ok || e.Request == nil || e.Request.Method == http.MethodPost || !strings.Contains(e.Request.URL.Path, "/blobs/uploads/") {
		return false
	}
	return e.Temporary() || slices.Contains([]int{http.StatusNotFound, http.StatusRequestedRangeNotSatisfiable}, e.StatusCode)
}

// An attempt is one try at a piece of work. The library passes it down to the transport in the context.
type attempt struct {
	// grace is added to the silence that is allowed, while a registry stores a large blob.
	grace time.Duration
	// turnedAway keeps the library from following a refused request with another at once.
	turnedAway atomic.Pointer[busyError]
}

type attemptKey struct{}

func attemptOf(ctx context.Context) *attempt {
	if a, ok := ctx.Value(attemptKey{}).(*attempt); ok {
		return a
	}
	return new(attempt)
}

// A retrier counts the failures of one piece of work.
type retrier struct {
	*server
	what     string // as in "the download of X"
	patience time.Duration
	grace    time.Duration

	failures int
	spent    time.Duration
}

func (s *server) retrier(format string, args ...any) *retrier {
	return &retrier{server: s, what: fmt.Sprintf(format, args...), patience: patience}
}

// do calls try until it works, or is not worth calling again.
func (r *retrier) do(ctx context.Context, try func(context.Context) error) error {
	for {
		err := try(context.WithValue(ctx, attemptKey{}, &attempt{grace: r.grace}))
		if err == nil {
			return nil
		}
		if err = r.pause(ctx, err); err != nil {
			return err
		}
	}
}

// pause waits until it is time for the next try. If there is to be none, it returns the error to report.
func (r *retrier) pause(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	wait := min(time.Second<<min(r.failures, 10), longestPause)
	limit := r.patience
	r.failures++
	cause := err
	if busy, ok := errors.AsType[*busyError](err); ok {
		cause = busy
		if busy.asked > askedPatience {
			return explain(advisef("%w, and asks for a wait of %v; try again then", busy, busy.asked))
		}
		if busy.asked > 0 && limit == patience {
			limit = askedPatience
		}
		wait = max(wait, busy.asked)
	} else if broken, ok := errors.AsType[*brokenError](err); ok {
		cause = broken
		r.spent += broken.silence
	} else if !isLostUpload(err) {
		return explain(err)
	}
	r.spent += wait
	if r.spent > limit || !r.answered.Load() && r.failures >= triesOfStranger {
		return explain(fmt.Errorf("%s failed %d times: %w", r.what, r.failures, err))
	}
	if r.Retrying != nil {
		r.Retrying(fmt.Sprintf("retrying %s in %v: %v", r.what, wait, &Error{cause: cause}))
	}
	return r.sleep(ctx, wait)
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
