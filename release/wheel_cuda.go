package release

import (
	"regexp"
	"strings"

	"github.com/cuthin/cuthin/internal/pack/wheel"
)

// A release for a toolkit that the options name marks its wheels with that toolkit's major, so those
// of two majors can lie in one folder or index: blur-cu13 1.0 in the name style, and else blur 1.0+cu13.

// cudaMark returns the mark, such as "cu13", or "" if the wheels get none.
func (p *project) cudaMark() string {
	if p.opts.CUDA == "" {
		return ""
	}
	return "cu" + majorOf(p.CUDA)
}

// withCUDAMark returns the project as the wheels of this release name it.
func (p *project) withCUDAMark(project wheel.Project, style wheel.Style) wheel.Project {
	switch mark := p.cudaMark(); {
	case mark == "" || strings.HasSuffix(project.Name, mark):
	case style == wheel.StyleName:
		project = project.Renamed(project.Name + "-" + mark)
	default:
		project.Version = wheel.Name{Version: project.Version}.Marked(wheel.StyleLocal, mark).Version
	}
	return project
}

var cudaMarkInName = regexp.MustCompile(`[-_+.](cu\d\d)[-_.]`)

// cudaMarkOf returns the mark in a file's name, or "".
func cudaMarkOf(file string) string {
	all := cudaMarkInName.FindAllStringSubmatch(file, -1)
	if all == nil {
		return ""
	}
	return all[len(all)-1][1]
}
