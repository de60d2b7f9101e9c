package cli

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/cuthin/cuthin/bundle"
	"github.com/cuthin/cuthin/internal/phrase"
	"github.com/cuthin/cuthin/thin"
)

// A digest holds back a job's notices, to print each kind once after the result.
type digest struct {
	console *Console
	mu      sync.Mutex
	groups  []*likeNotices
	byKind  map[string]*likeNotices
}

// likeNotices are those of one kind.
type likeNotices struct {
	all []thin.Notice
	// sizes holds the most that is at stake in each file, for any one GPU.
	sizes map[string]int64
}

// digest returns an observer, and the function that prints what it has held back.
func (c *Console) digest() (observer bundle.Observer, flush func()) {
	d := &digest{console: c, byKind: map[string]*likeNotices{}}
	observer = c.observer()
	observer.Notice = d.add
	return observer, d.flush
}

var (
	remarkPrefix = regexp.MustCompile(`^(warning|note): `)
	// particulars matches what differs between notices of one kind: numbers, and a closing example or cause.
	particulars = regexp.MustCompile(`\d+(\.\d+ [KMG]iB| B)?|(, such as |: | \().*`)
)

func isWarning(n thin.Notice) bool { return strings.HasPrefix(n.Text, "warning: ") }

// kindOf returns what like notices have in common.
func kindOf(n thin.Notice) string {
	switch {
	case n.Path == "":
		return n.Text
	case n.Kind != "":
		return fmt.Sprint(n.Kind, isWarning(n))
	}
	return particulars.ReplaceAllString(remarkPrefix.ReplaceAllString(n.Text, "$1 "), "")
}

func (d *digest) add(n thin.Notice) {
	// What is about no file tells of the work under way, such as a download that is tried again.
	if n.Kind == thin.NoticeFailure || n.Path == "" && n.Kind == "" && !remarkPrefix.MatchString(n.Text) {
		d.console.advise(n)
		return
	}
	if n.Minor && !d.console.verbose {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	kind := kindOf(n)
	group := d.byKind[kind]
	if group == nil {
		group = &likeNotices{sizes: map[string]int64{}}
		d.byKind[kind] = group
		d.groups = append(d.groups, group)
	}
	group.all = append(group.all, n)
	group.sizes[n.Path] = max(group.sizes[n.Path], n.Size)
}

func (d *digest) flush() {
	for _, warnings := range []bool{false, true} {
		for _, group := range d.groups {
			if isWarning(group.all[0]) == warnings {
				d.printGroup(group)
			}
		}
	}
}

// summed holds the kinds whose words follow from their sizes, and so can tell of several files together.
var summed = []thin.NoticeKind{thin.NoticeDeep, thin.NoticeStrip, thin.NoticeCompress}

func (d *digest) printGroup(group *likeNotices) {
	c, files := d.console, len(group.sizes)
	if c.verbose || files == 1 {
		for _, n := range group.all {
			c.advise(n)
		}
		return
	}
	example := slices.MaxFunc(group.all, func(a, b thin.Notice) int { return cmp.Compare(a.Size, b.Size) })
	if !slices.Contains(summed, example.Kind) {
		c.Notice("%v (and %s like it; -v lists them)", c.worded(example), phrase.Count(files-1, "more file"))
		return
	}
	sum := thin.Notice{Kind: example.Kind}
	for _, size := range group.sizes {
		sum.Size += size
	}
	c.Notice("%v (%d files, such as %s)", c.worded(sum), files, phrase.Name(example.Path))
}
