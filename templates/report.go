package templates

import (
	"bytes"
	"cmp"
	_ "embed"
	"encoding/json"
	"fmt"
	"html/template"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/cuthin/cuthin/internal/phrase"
)

//go:embed report.html.tmpl
var reportText string

var reportTemplate = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("report").Funcs(template.FuncMap{
		"size":     func(n int64) phrase.Size { return phrase.Size(n) },
		"products": phrase.Products,
		"minus":    func(a, b int64) int64 { return a - b },
		"share":    func(part, whole int64) string { return fmt.Sprintf("%.0f%%", reportPercent(part, whole)) },
		"width":    func(part, whole int64) string { return fmt.Sprintf("%.3f%%", reportPercent(part, whole)) },
	}).Parse(reportText))
})

// ReportPage returns the page for what `cuthin inspect --json` printed: one HTML
// file that runs no script and loads nothing.
func ReportPage(inspectJSON []byte) ([]byte, error) {
	var r report
	if err := json.Unmarshal(inspectJSON, &r); err != nil {
		return nil, fmt.Errorf("not the JSON of an inspection: %w", err)
	}
	slices.SortStableFunc(r.Files, func(a, b reportFile) int { return cmp.Compare(b.Size, a.Size) })
	unread := map[string]bool{}
	for _, p := range r.Unopened {
		unread[p.Path] = true
	}
	r.Files = slices.DeleteFunc(r.Files, func(f reportFile) bool { return unread[f.Path] })
	var page bytes.Buffer
	err := reportTemplate().Execute(&page, r)
	return page.Bytes(), err
}

type report struct {
	Paths     []string
	Files     []reportFile
	Total     reportFile
	FilesRead int `json:"files_read"`
	Failed    []struct{ Error string }
	Unopened  []struct{ Path, Advice string }
}

type reportFile struct {
	Path, Format, Refusal string
	Size                  int64
	HostSize              int64 `json:"host_size"`
	Estimated             bool
	Code                  []reportCode
	Variants              []reportVariant
	EmbeddedCubins        int `json:"embedded_cubins"`
	HIP                   []reportHIP
}

type reportHIP struct {
	Target  string
	Objects int
	Size    int64
}

type reportCode struct {
	Name, Kind, Arch string
	Entries          int
	Size             int64
}

type reportVariant struct {
	GPU, Verdict string
	Size         int64
	DeepSize     int64 `json:"deep_size"`
}

// Title names what was inspected.
func (r report) Title() string {
	if len(r.Paths) > 3 {
		return fmt.Sprintf("%s and %d more", r.Paths[0], len(r.Paths)-1)
	}
	return strings.Join(r.Paths, ", ")
}

// Unlisted reports whether any file was left out of the list.
func (r report) Unlisted() bool { return r.FilesRead > len(r.Files) }

// Split returns the path's folder, with its separator, and its last element.
func (f reportFile) Split() [2]string {
	at := strings.LastIndexAny(f.Path, `/\`) + 1
	return [2]string{f.Path[:at], f.Path[at:]}
}

// Deep reports whether --deep changes any variant.
func (f reportFile) Deep() bool {
	return slices.ContainsFunc(f.Variants, func(v reportVariant) bool { return v.DeepSize != v.Size })
}

// Largest returns the size of the largest bar in the chart of code.
func (f reportFile) Largest() int64 {
	largest := f.HostSize
	for _, c := range f.Code {
		largest = max(largest, c.Size)
	}
	for _, c := range f.HIP {
		largest = max(largest, c.Size)
	}
	return largest
}

// Savings returns the range of what thinning saves among the GPUs on which something runs.
func (f reportFile) Savings() string {
	var saved []float64
	for _, v := range f.Variants {
		if v.Verdict != "nothing" {
			saved = append(saved, reportPercent(f.Size-v.Size, f.Size))
		}
	}
	if len(saved) == 0 {
		return ""
	}
	ends := []string{fmt.Sprintf("%.0f", slices.Min(saved)), fmt.Sprintf("%.0f", slices.Max(saved))}
	return strings.Join(slices.Compact(ends), "–") + "%"
}

// reportHues gives each major version a colour, the same on every page.
var reportHues = map[int]int{3: 355, 5: 25, 6: 60, 7: 105, 8: 160, 9: 215, 10: 265, 11: 295, 12: 330}

func (c reportCode) number() int {
	n, _ := strconv.Atoi(strings.Trim(c.Arch, "sm_af"))
	return n
}

// Hue tells generations apart.
func (c reportCode) Hue() int { return cmp.Or(reportHues[c.number()/10], c.number()/10*47%360) }

// Lightness tells the members of a generation apart.
func (c reportCode) Lightness() int {
	l := 58 + [...]int{0, 9, 17, 17, 10, 12, 10, 15, 18, 21}[max(c.number(), 0)%10]
	if strings.HasSuffix(c.Arch, "a") {
		l -= 11
	}
	return l
}

func reportPercent(part, whole int64) float64 { return 100 * float64(part) / float64(max(whole, 1)) }
