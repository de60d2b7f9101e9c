package bundle

import (
	"fmt"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/phrase"
	"github.com/cuthin/cuthin/thin"
)

// NoticeLoose says that [Options.Loose] would save Size bytes.
const NoticeLoose thin.NoticeKind = "loose"

// needless reports whether no driver could take a loose file for any of the targets.
func needless(codes []fatbin.Entry, opts thin.Options) bool {
	return len(codes) == 1 && opts.Keep == nil && len(opts.Targets.Needs(codes)) == 0 && !(opts.KeepPTX && codes[0].Kind == fatbin.PTX)
}

// tellLoose says what removing the needless loose files would save in each output.
func (j *job) tellLoose(outcomes []outcome) {
	for i, output := range j.outputs {
		count, size := 0, int64(0)
		for _, o := range outcomes {
			if o.needless != nil && o.needless[i] && o.files != nil && !j.Loose {
				count, size = count+1, size+o.files[i].InputSize
			}
		}
		if count > 0 {
			text := fmt.Sprintf("%s of cubin or PTX cannot run on %s", phrase.Count(count, "loose file"), phrase.And(output.targets.GPUs()))
			j.Observer.notify(thin.Notice{Kind: NoticeLoose, Path: j.path, Text: text, Size: size})
		}
	}
}
