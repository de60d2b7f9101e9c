package cli

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/cuthin/cuthin/bundle"
	"github.com/cuthin/cuthin/internal/phrase"
	"github.com/cuthin/cuthin/thin"
)

// The libraries say what happened, and which option bears on it. Only here does
// an option get the name of a flag.

// remedies holds, by the option of a [thin.OptionError], how its message goes on.
var remedies = map[string]string{
	"DropSignature": "; give --drop-signature, then sign the result",
	"MoveOverlay":   ", or give --move-overlay and correct the offsets afterwards",
	"Precompile":    " or leave out --precompile",
	"Deep":          ", or give --deep",
	"Exclude":       "; to leave that file as it is, name it with --exclude",
	"InPlace":       ", or give --in-place",
}

// withRemedy adds to an error the flag that would help, if any would.
func withRemedy(err error) error {
	if e, ok := errors.AsType[*thin.OptionError](err); ok {
		return fmt.Errorf("%w%s", err, remedies[e.Option])
	}
	if e, ok := errors.AsType[*bundle.BudgetError](err); ok {
		remedy := "--deep or --compress zstd"
		if e.GPUs > 1 {
			remedy = "fewer GPUs, " + remedy
		}
		return fmt.Errorf("%w. Try %s", err, remedy)
	}
	return withRegistryFlag(err)
}

// advise prints a library's notice, once.
func (c *Console) advise(n thin.Notice) {
	if c.verbose || !n.Minor {
		c.noticeOnce(c.worded(n).String())
	}
}

// worded returns a notice with the flags that bear on it.
func (c *Console) worded(n thin.Notice) thin.Notice {
	switch n.Kind {
	case thin.NoticeDeep:
		n.Text = fmt.Sprintf("%s would save up to %.1f MiB more, around fatbins that cannot move", cmp.Or(c.deepOption, "--deep"), float64(n.Size)/(1<<20))
	case thin.NoticeStrip:
		n.Text = fmt.Sprintf("--strip would save about %v more, of symbols and debug sections", phrase.Size(n.Size))
	case thin.NoticeCompress:
		n.Text = fmt.Sprintf("--compress zstd would save about %v more on disk, but needs driver 550 or newer", phrase.Size(n.Size))
	case thin.NoticeLinkFirst:
		n.Text += "; thin the linked file with --deep"
	case thin.NoticeOtherPTX:
		n.Text += "; name that, or give --keep-ptx"
	case thin.NoticeFailure:
		n.Text = "cuthin: " + n.Text
	case bundle.NoticeOuterRecords:
		n.Text += "; run cuthin thin again with --outer-records to update them"
	case bundle.NoticeLoose:
		n.Text += fmt.Sprintf("; --loose would save %v", phrase.Size(n.Size))
	}
	return n
}

// failures prints each failure, and adds its remedy to its message.
func (c *Console) failures(failed []bundle.Failure) {
	for i, f := range failed {
		c.Names(namesIn([]string{f.Path})...)
		failed[i].Message = withRemedy(f.Err).Error()
		c.Notice("cuthin: %s", failed[i].Message)
	}
}

// observer shows a library's notices and progress.
func (c *Console) observer() bundle.Observer {
	var bar *Bar
	return bundle.Observer{Notice: c.advise, Progress: func(stage string, done, total int64) {
		if done == 0 {
			bar = c.Progress(stage, total)
		}
		if bar.bar != nil {
			bar.bar.SetCurrent(done)
		}
		if done == total {
			bar.Done()
		}
	}}
}
