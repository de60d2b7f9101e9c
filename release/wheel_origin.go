package release

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/cuthin/cuthin/internal/build/steps"
	"github.com/cuthin/cuthin/internal/pack/wheel"
	"github.com/cuthin/cuthin/internal/phrase"
	"github.com/cuthin/cuthin/internal/safefile"
)

// Wheels outlive the release that made them: the next one may be without wheels, or
// for another Python. So the build folder remembers what they were made from, and
// each release removes those that no longer hold the project's code.

const originsFile = "wheels.json"

// An origin is what the wheels of one release were made from.
type origin struct {
	Dist     string   // absolute
	Wheels   []string // from Dist
	Python   string   // the interpreter's ABI tag, if there is one
	CUDA     string   // the wheels' mark, if they have one
	Manifest string   // a sum of its text
	Settings string   // a sum of those that are the same for every Python
	Release  string   // the sum of release.json
	// Files are the sums of the project's own sources, headers and package files, by their paths from its folder.
	Files map[string]string
}

// sumOf returns "" for a file that cannot be read.
func sumOf(file string) string {
	sum, err := safefile.SumFile(file)
	if err != nil {
		return ""
	}
	return fmt.Sprintf("%x", sum)
}

func (p *project) releaseSum() string { return sumOf(p.shown(path.Join(p.DistDir, recordFile))) }

var pythonKey = regexp.MustCompile(`(?m)^\s*python\s*=.*\n`)

// presentOrigin describes the release that is now in dist, but for its wheels and files.
func (p *project) presentOrigin() (origin, error) {
	text, err := os.ReadFile(p.Path)
	text = pythonKey.ReplaceAll(text, nil)
	settings := fmt.Append(slices.Clone(text), p.arch, p.opts.Debug)
	if p.tools != nil {
		settings = append(settings, p.tools.CUDAVersion()...)
	}
	present := origin{Dist: safefile.RealPath(p.shown(p.DistDir)), Release: p.releaseSum()}
	present.CUDA = p.cudaMark()
	present.Manifest = fmt.Sprintf("%x", sha256.Sum256(text))
	present.Settings = fmt.Sprintf("%x", sha256.Sum256(settings))
	if p.python != nil {
		_, present.Python = p.python.Tags()
	}
	return present, err
}

// stillHolds reports whether wheels of an earlier origin have the code of the present one.
func (p *project) stillHolds(earlier, present origin) bool {
	differs := earlier.Settings != present.Settings || earlier.Python == present.Python && earlier.Release != present.Release
	if earlier.CUDA != present.CUDA {
		differs = earlier.Manifest != present.Manifest // each toolkit has its own GPUs, and its own release
	}
	if differs {
		return false
	}
	for file, sum := range earlier.Files {
		if sumOf(p.shown(file)) != sum {
			return false
		}
	}
	return true
}

// removeStaleWheels clears dist of the project's wheels that hold other code than the
// release that is now there. formerRelease is the sum of the release.json that this replaced.
func (p *project) removeStaleWheels(formerRelease string, renewing bool) error {
	present, err := p.presentOrigin()
	if err != nil {
		return err
	}
	var origins []origin
	var stale, good []string
	for _, o := range p.readOrigins() {
		switch {
		case o.Dist != present.Dist:
			origins = append(origins, o)
		case p.stillHolds(o, present):
			origins = append(origins, o)
			good = append(good, o.Wheels...)
		default:
			stale = append(stale, o.Wheels...)
		}
	}
	if formerRelease != present.Release {
		stale = append(stale, p.wheelsByName(present)...)
	}
	removed, err := removeFiles(present.Dist, slices.DeleteFunc(stale, func(file string) bool { return slices.Contains(good, file) }))
	if err != nil || len(removed) == 0 {
		return err
	}
	if !renewing || slices.ContainsFunc(removed, present.isForAnotherPython) {
		p.notice(fmt.Sprintf("removed %s of an earlier build from %s; release wheels again, with each Python that you ship for",
			phrase.Count(len(removed), "file"), p.shown(path.Join(p.DistDir, wheelsDir))))
	}
	return p.writeOrigins(origins)
}

// wheelsByName finds the project's wheels without their origins, which go with the
// build folder. It leaves out those for other Pythons and toolkits, of which nothing is then known.
func (p *project) wheelsByName(present origin) (files []string) {
	if p.Wheel == nil {
		return nil
	}
	project, _ := wheel.NormalizeProject(p.Wheel.Name) // a bad name has no wheels
	ours := wheelFilesOf(project)
	if present.CUDA != "" {
		ours = wheelFilesOf(project + "(-" + present.CUDA + ")?")
	}
	mark := cmp.Or(present.CUDA, cudaMarkOf(project+"-"+p.Wheel.Version+"-"))
	for _, dir := range []string{wheelsDir, path.Join(wheelsDir, fatVariant)} {
		entries, _ := os.ReadDir(filepath.Join(present.Dist, dir))
		for _, entry := range entries {
			if ours.MatchString(entry.Name()) && cudaMarkOf(entry.Name()) == mark && !present.isForAnotherPython(entry.Name()) {
				files = append(files, path.Join(dir, entry.Name()))
			}
		}
	}
	return files
}

func (o origin) isForAnotherPython(file string) bool {
	name, err := wheel.ParseName(filepath.Base(file))
	return err == nil && o.Python != "" && strings.HasPrefix(name.ABI, "cp") && name.ABI != o.Python
}

// removeFiles removes those of the files that exist, and nothing outside dir.
func removeFiles(dir string, files []string) (removed []string, _ error) {
	for _, file := range files {
		if !filepath.IsLocal(file) {
			continue
		}
		err := os.Remove(filepath.Join(dir, file))
		if err == nil {
			removed = append(removed, file)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return removed, nil
}

// rememberOrigin records that the files, which are in dist, were made from the project as it is.
func (p *project) rememberOrigin(files, packaged []string) error {
	present, err := p.presentOrigin()
	if err != nil {
		return err
	}
	for _, file := range files {
		fromDist, err := filepath.Rel(p.shown(p.DistDir), file)
		if err != nil {
			return err
		}
		present.Wheels = append(present.Wheels, filepath.ToSlash(fromDist))
	}
	present.Files = map[string]string{}
	for _, file := range slices.Concat(p.ownInputs(), packaged) {
		present.Files[file] = sumOf(p.shown(file))
	}
	replaced := func(o origin) bool {
		return o.Dist == present.Dist && o.Python == present.Python && o.CUDA == present.CUDA
	}
	return p.writeOrigins(append(slices.DeleteFunc(p.readOrigins(), replaced), present))
}

// ownInputs returns the files that the libraries were built from, but for the system's and Python's.
func (p *project) ownInputs() (files []string) {
	own := []string{p.Dir}
	for _, l := range p.Libraries {
		files = slices.Concat(files, l.Sources, l.Objects)
		own = append(own, l.IncludeDirs...)
	}
	for _, command := range p.plan.Commands() {
		if i := slices.Index(command.Args, "-MF"); i >= 0 {
			text, _ := os.ReadFile(p.shown(command.Args[i+1])) // the build has just read it
			files = append(files, steps.ParseDepfile(string(text))...)
		}
	}
	foreign := []string{p.BuildDir}
	if p.python != nil {
		foreign = append(foreign, p.python.Includes...)
		for _, installed := range p.python.Packages {
			foreign = slices.Concat(foreign, installed.Includes, installed.NVIDIAIncludes)
			if installed.Source != "" {
				foreign = append(foreign, filepath.Dir(installed.Source))
			}
		}
	}
	within := func(file string, folders []string) bool {
		return slices.ContainsFunc(folders, func(folder string) bool { return safefile.Within(p.shown(file), p.shown(folder)) })
	}
	slices.Sort(files)
	return slices.DeleteFunc(slices.Compact(files), func(file string) bool {
		return filepath.IsAbs(file) && !within(file, own) || within(file, foreign)
	})
}

// readOrigins returns none if their file cannot be read.
func (p *project) readOrigins() (origins []origin) {
	text, _ := os.ReadFile(p.shown(path.Join(p.BuildDir, originsFile)))
	if json.Unmarshal(text, &origins) != nil {
		return nil
	}
	return origins
}

func (p *project) writeOrigins(origins []origin) error {
	text, err := json.Marshal(origins)
	if err != nil {
		return err
	}
	return safefile.WriteFile(p.shown(path.Join(p.BuildDir, originsFile)), text, 0o644)
}
