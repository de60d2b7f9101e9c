package registry

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"
)

func reset(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

func silent(_ http.ResponseWriter, request *http.Request) {
	io.Copy(io.Discard, request.Body)
	<-request.Context().Done()
}

func busy(status int, after string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Date", "Mon, 02 Jan 2006 15:04:05 GMT")
		w.Header().Set("Retry-After", after)
		w.WriteHeader(status)
	}
}

// serveFaulty starts a registry with tokens, where the first requests of a kind meet a fault. It counts those of that kind.
func (r *rig) serveFaulty(kind string, times int64, fault http.HandlerFunc) *atomic.Int64 {
	seen := new(atomic.Int64)
	sound := r.withTokens("https://"+secure, fixedToken)
	r.trust(r.serveTLS(secure, func(w http.ResponseWriter, request *http.Request) {
		if isRequest(request, kind) && seen.Add(1) <= times {
			fault(w, request)
		} else {
			sound(w, request)
		}
	}))
	return seen
}

var requestKinds = []string{
	"GET /v2/", "GET /token", "HEAD blobs", "POST uploads", "PATCH uploads", "PUT uploads", "PUT manifests", "GET manifests", "GET blobs",
}

func TestEveryRequestSurvivesEveryFault(t *testing.T) {
	for name, c := range map[string]struct {
		fault http.HandlerFunc
		pause time.Duration
	}{
		"reset":   {reset, time.Second},
		"silence": {silent, time.Second},
		"500":     {busy(500, ""), time.Second},
		"429":     {busy(429, "15"), 15 * time.Second},
		"503":     {busy(503, "Mon, 02 Jan 2006 15:11:05 GMT"), 7 * time.Minute},
	} {
		for _, kind := range requestKinds {
			t.Run(name+" "+kind, func(t *testing.T) {
				r := newRig(t)
				if name == "silence" {
					r.silence = 500 * time.Millisecond
				}
				r.serveFaulty(kind, 1, c.fault)
				r.must(r.roundTrip(secure))
				if len(r.pauses) == 0 || r.pauses[0] != c.pause || !strings.HasPrefix(r.notices[0], "retrying the ") {
					t.Errorf("it paused for %v, want %v, and said %q", r.pauses, c.pause, r.notices)
				}
			})
		}
	}
}

func TestALastingFaultEndsTheWork(t *testing.T) {
	for _, kind := range requestKinds {
		t.Run(kind, func(t *testing.T) {
			r := newRig(t)
			r.serveFaulty(kind, 1000, busy(503, ""))
			r.fails(r.roundTrip(secure), "failed 14 times", "503")
		})
	}
}

func TestSilenceCountsAgainstPatience(t *testing.T) {
	r := newRig(t)
	s, _, err := r.client().reach(r.repo(secure + "/serve"))
	r.must(err)
	s.answered.Store(true)
	err = s.retrier("it").do(t.Context(), func(context.Context) error { return &brokenError{errors.New("silent"), time.Minute} })
	r.fails(err, "it failed 5 times")
}

func TestWhatWillNotPassIsNotTriedAgain(t *testing.T) {
	for says, fault := range map[string]http.HandlerFunc{
		"check the name and the tag": busy(404, ""),
		"docker login":               busy(403, ""),
		"asks for a wait of 6h0m0s":  busy(429, "21600"),
		"stopped after 10 redirects": func(w http.ResponseWriter, request *http.Request) {
			http.Redirect(w, request, request.URL.Path, http.StatusTemporaryRedirect)
		},
	} {
		r := newRig(t)
		r.serveFaulty("GET manifests", 1000, fault)
		err := r.pull(secure)
		r.fails(err, says)
		if len(r.pauses) > 0 || errors.Is(err, fs.ErrNotExist) != strings.Contains(says, "the tag") {
			t.Errorf("%v, after pauses of %v", err, r.pauses)
		}
	}

	r := newRig(t)
	r.fails(r.pull("nothing.example.com"), "failed 4 times")
}

func TestADownloadGoesOnFromWhereItBroke(t *testing.T) {
	for name, end := range map[string]http.HandlerFunc{"reset": reset, "silence": silent, "early end": func(http.ResponseWriter, *http.Request) {}} {
		for _, hasRanges := range []bool{true, false} {
			t.Run(fmt.Sprint(name, hasRanges), func(t *testing.T) {
				r := newRig(t)
				// Each break follows progress, so there may be more of them than patience allows in a row.
				step := len(r.data) / 20
				if name == "silence" {
					r.silence = 500 * time.Millisecond
					step = len(r.data) / 2
				}
				var tries, resumed atomic.Int64
				r.serveFaulty("GET blobs", 1000, func(w http.ResponseWriter, request *http.Request) {
					start := 0
					if hasRanges && request.Header.Get("Range") != "" {
						fmt.Sscanf(request.Header.Get("Range"), "bytes=%d-", &start)
						w.Header().Set("Content-Range", fmt.Sprintf("bytes %d-%d/%d", start, len(r.data)-1, len(r.data)))
						w.WriteHeader(http.StatusPartialContent)
						resumed.Add(1)
					}
					stop := min(len(r.data), step*int(tries.Add(1)))
					w.Write(r.data[start:stop])
					if stop < len(r.data) {
						w.(http.Flusher).Flush()
						end(w, request)
					}
				})
				r.must(r.roundTrip(secure))
				if hasRanges && resumed.Load() == 0 {
					t.Error("it started again from the beginning")
				}
			})
		}
	}
}

func TestADownloadRefusesARangeThatSkipsBytes(t *testing.T) {
	r := newRig(t)
	r.serveFaulty("GET blobs", 1, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Range", "bytes 5-9/10")
		w.WriteHeader(http.StatusPartialContent)
	})
	r.fails(r.roundTrip(secure), "bytes 5-9/10")
}

func TestATokenMayExpireBeforeAnyRequest(t *testing.T) {
	for _, kind := range requestKinds[2:] {
		t.Run(kind, func(t *testing.T) {
			r := newRig(t)
			var expired atomic.Bool
			sound := r.withTokens("https://"+secure, func() string { return fmt.Sprint(expired.Load()) })
			r.trust(r.serveTLS(secure, func(w http.ResponseWriter, request *http.Request) {
				if isRequest(request, kind) {
					expired.Store(true)
				}
				sound(w, request)
			}))
			r.must(r.roundTrip(secure))
		})
	}
}

func TestALostUploadStartsAgain(t *testing.T) {
	for _, status := range []int{404, 416} {
		r := newRig(t)
		r.serveFaulty("PATCH uploads", 1, busy(status, ""))
		r.must(r.roundTrip(secure))
	}
}

func TestABusyRegistryIsStillAskedToShareABlob(t *testing.T) {
	r := newRig(t)
	var posts atomic.Int64
	r.serveFaulty("POST uploads", 1000, func(w http.ResponseWriter, request *http.Request) {
		switch {
		case request.URL.Query().Get("from") != "fat":
			t.Error("it began an upload")
		case posts.Add(1) == 1:
			busy(429, "9")(w, request)
		default:
			w.WriteHeader(http.StatusCreated)
		}
	})
	pusher, err := r.client().Pusher(r.repo(secure + "/thin"))
	r.must(err)
	r.must(pusher.Blob(t.Context(), r.blob, r.repo(secure+"/fat").Tag("v1"), r.open))
	if !slices.Equal(r.pauses, []time.Duration{9 * time.Second}) {
		t.Errorf("it paused for %v", r.pauses)
	}
}

func TestAnUnreadableBlobIsNotBlamedOnTheNetwork(t *testing.T) {
	r := newRig(t)
	r.trust(r.serveTLS(secure, r.registry.ServeHTTP))
	pusher, err := r.client().Pusher(r.repo(secure + "/thin"))
	r.must(err)
	damage := errors.New("damaged")
	err = pusher.Blob(t.Context(), r.blob, nil, func() (io.ReadCloser, error) {
		return io.NopCloser(io.MultiReader(bytes.NewReader(r.data[:1000]), iotest.ErrReader(damage))), nil
	})
	if err != damage || len(r.pauses) > 0 {
		t.Errorf("the error is %v, after pauses of %v", err, r.pauses)
	}
}

func TestAnInterruptEndsAPause(t *testing.T) {
	r := newRig(t)
	r.serveFaulty("GET /v2/", 1, busy(429, "800"))
	ctx, cancel := context.WithCancel(t.Context())
	c := r.client()
	c.sleep = sleep
	c.Retrying = func(string) { cancel() }
	if _, err := c.Puller(ctx, r.repo(secure+"/serve")); !errors.Is(err, context.Canceled) {
		t.Errorf("the error is %v", err)
	}
}
