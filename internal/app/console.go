// Package app holds cuthin's commands. Each is a struct of its arguments with
// a Run method, which the command line and the mage targets both call.
package app

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"
	"text/tabwriter"

	"github.com/vbauerster/mpb/v8"
)

// ErrFound ends a command that has already reported a problem in its results.
var ErrFound = errors.New("found a problem")

// A fileFailure is a file, among several, that a command could not deal with.
type fileFailure struct {
	Path  string `json:"path"`
	Error string `json:"error"`
}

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
