package pack

import (
	"io"
	"sync"
)

// A Meter adds up the work of several goroutines, and reports it from one at a time.
type Meter struct {
	mu          sync.Mutex
	report      func(done, total int64)
	done, total int64
}

// NewMeter starts a meter. report, unless it is nil, is called first with done at 0, and last with done equal to total.
func NewMeter(report func(done, total int64), total int64) *Meter {
	m := &Meter{report: report, total: total}
	if report != nil && total > 0 {
		report(0, total)
	}
	return m
}

// Add counts n more units of work as done.
func (m *Meter) Add(n int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.report != nil && n > 0 && m.done < m.total {
		m.done = min(m.done+n, m.total)
		m.report(m.done, m.total)
	}
}

// Finish counts all the work as done.
func (m *Meter) Finish() { m.Add(m.total) }

// Counting returns r, with each byte that is read counted as done. The meter may be nil.
func (m *Meter) Counting(r io.Reader) io.Reader {
	if m == nil {
		return r
	}
	return io.TeeReader(r, counter{m})
}

type counter struct{ *Meter }

func (c counter) Write(b []byte) (int, error) {
	c.Add(int64(len(b)))
	return len(b), nil
}
