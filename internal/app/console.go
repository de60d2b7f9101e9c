// Package app holds cuthin's commands. Each is a struct of its arguments with
// a Run method, which the command line and the mage targets both call.
package app

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"text/tabwriter"

	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"
	"golang.org/x/term"
)

// ErrFound ends a command that has already reported a problem in its results.
var ErrFound = errors.New("found a problem")

// A UsageError is a mistake in how a command was called.
type UsageError struct{ error }

func usagef(format string, args ...any) error { return UsageError{fmt.Errorf(format, args...)} }

// A Console is where a command reports: results to Out, everything else to Err.
// Its methods may be called from several goroutines.
type Console struct {
	Out, Err io.Writer
	JSON     bool

	mu   sync.Mutex
	bar  *mpb.Progress // set while a bar is drawn, so that notices go above it
	said map[string]bool
}

// Notice prints one line of advice or progress.
func (c *Console) Notice(format string, args ...any) {
	c.mu.Lock()
	defer c.mu.Unlock()
	line := fmt.Sprintf(format, args...) + "\n"
	if c.bar != nil {
		if _, err := io.WriteString(c.bar, line); err == nil {
			return
		}
	}
	io.WriteString(c.Err, line)
}

// noticeOnce prints a line unless it has been printed already.
func (c *Console) noticeOnce(line string) {
	c.mu.Lock()
	said := c.said[line]
	if c.said == nil {
		c.said = map[string]bool{}
	}
	c.said[line] = true
	c.mu.Unlock()
	if !said {
		c.Notice("%s", line)
	}
}

// Result prints a command's result: v as JSON, or else what text writes, with
// its tab-separated columns aligned.
func (c *Console) Result(v any, text func(io.Writer)) error {
	if c.JSON {
		e := json.NewEncoder(c.Out)
		e.SetIndent("", "  ")
		e.SetEscapeHTML(false)
		return e.Encode(v)
	}
	w := tabwriter.NewWriter(c.Out, 0, 0, 2, ' ', 0)
	text(w)
	return w.Flush()
}

// A Bar shows progress. Off a terminal it does nothing.
type Bar struct {
	console *Console
	bar     *mpb.Bar
}

// Progress starts a bar that is full at total. Call Done before printing results.
func (c *Console) Progress(label string, total int64) *Bar {
	c.mu.Lock()
	defer c.mu.Unlock()
	f, ok := c.Err.(*os.File)
	if !ok || !term.IsTerminal(int(f.Fd())) || total <= 0 || c.bar != nil {
		return &Bar{}
	}
	c.bar = mpb.New(mpb.WithOutput(f), mpb.WithWidth(40))
	return &Bar{c, c.bar.AddBar(total, mpb.BarRemoveOnComplete(),
		mpb.PrependDecorators(decor.Name(label)), mpb.AppendDecorators(decor.Percentage()))}
}

// Add records n more units of work as done.
func (b *Bar) Add(n int64) {
	if b.bar != nil {
		b.bar.IncrInt64(n)
	}
}

// Done removes the bar. It may be called more than once.
func (b *Bar) Done() {
	if b.bar == nil {
		return
	}
	b.console.mu.Lock()
	defer b.console.mu.Unlock()
	b.bar.Abort(true)
	b.console.bar.Wait()
	b.console.bar, b.bar = nil, nil
}
