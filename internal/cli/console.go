package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"text/tabwriter"

	"github.com/vbauerster/mpb/v8"

	"github.com/cuthin/cuthin/bundle"
)

// ErrFound ends a command that has already reported a problem in its results.
var ErrFound = errors.New("found a problem")

// usagef returns the error for a mistake in how a command was called.
func usagef(format string, args ...any) error {
	return &bundle.UsageError{Err: fmt.Errorf(format, args...)}
}

// A Console is where a command reports: results to Out, everything else to Err.
// Nothing that it prints can steer a terminal. Its methods may be called from several goroutines.
type Console struct {
	Out, Err io.Writer
	JSON     bool
	// Spelling, if set, names options in messages as another front end than the command line does.
	Spelling Spelling

	mu   sync.Mutex
	bar  *mpb.Progress // set while a bar is drawn, so that notices go above it
	said map[string]bool

	spellings []string // pairs of a name and how to show it; see Names
	speller   *strings.Replacer

	// verbose is set if minor notices are printed too.
	verbose bool
	// deepOption is how this command spells the option that thins data sections, if not --deep.
	deepOption string

	result sync.Once // a run has one result
}

// Notice prints one line of advice or progress.
func (c *Console) Notice(format string, args ...any) {
	c.mu.Lock()
	defer c.mu.Unlock()
	line := c.printable(fmt.Sprintf(format, args...)) + "\n"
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
		return c.printJSON(v)
	}
	w := tabwriter.NewWriter(c.Out, 0, 0, 2, ' ', 0)
	text(printableWriter{w})
	return w.Flush()
}

// verdict prints a result, and fails the command unless ok is set.
func (c *Console) verdict(ok bool, v any, text func(io.Writer)) error {
	if err := c.Result(v, text); err != nil || ok {
		return err
	}
	return ErrFound
}

// printJSON prints v, unless a value has been printed already.
func (c *Console) printJSON(v any) error {
	var encoded strings.Builder
	e := json.NewEncoder(&encoded)
	e.SetIndent("", "  ")
	e.SetEscapeHTML(false)
	err := e.Encode(v)
	if err == nil {
		c.result.Do(func() { _, err = io.WriteString(c.Out, printableJSON(encoded.String())) })
	}
	return err
}

// Fail reports the error that ended a run. With JSON, it is also the result, if there was no other.
func (c *Console) Fail(err error) {
	err = withRemedy(err)
	if !errors.Is(err, ErrFound) {
		c.Notice("cuthin: %v", err)
	}
	if c.JSON {
		c.printJSON(struct {
			OK    bool   `json:"ok"`
			Error string `json:"error"`
		}{Error: err.Error()})
	}
}
