package steps

import (
	"bytes"
	"crypto/sha256"
	"encoding/gob"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/cuthin/cuthin/internal/safefile"
)

type digest = [sha256.Size]byte

// A stamp stands for a file's contents until it changes.
type stamp struct {
	Size, Changed int64
	Inode         uint64
}

// clockTick is how far the clock that stamps files may lag.
const clockTick = 10 * time.Millisecond

// tick is how far a file's time may lag. Some file systems count whole seconds.
func (s stamp) tick() time.Duration {
	if s.Changed%int64(time.Second) == 0 {
		return 2 * time.Second
	}
	return clockTick
}

// A version is a file with certain contents, whatever path leads to it. Tools
// list files under names of their own: gold puts ./ before a version script.
type version struct {
	stamp
	sum digest
}

type file struct {
	Path  string
	Stamp stamp // zero if it cannot be trusted
	Sum   digest
}

type record struct {
	Read   []int // from the depfile, as places in Files
	Sought []int // the paths of which only the presence counts, likewise
	Sum    digest
	Took   time.Duration
	Advice []string
}

// state is what earlier runs learned. It is a cache: one that cannot be read
// is as good as none.
type state struct {
	Files []file
	Steps map[string]record // by first output

	dir     string
	place   map[string]int
	current map[int]version       // the files already looked at in this run
	since   map[version]time.Time // when this run first saw each
	present map[string]presence
	changed bool
}

func loadState(dir, path string) *state {
	s := &state{}
	if data, err := os.ReadFile(path); err == nil && gob.NewDecoder(bytes.NewReader(data)).Decode(s) != nil {
		s = &state{}
	}
	s.dir, s.place, s.present = dir, map[string]int{}, map[string]presence{}
	s.current, s.since = map[int]version{}, map[version]time.Time{}
	for i, f := range s.Files {
		s.place[f.Path] = i
	}
	if s.Steps == nil {
		s.Steps = map[string]record{}
	}
	return s
}

func (s *state) save(path string) error {
	if !s.changed {
		return nil
	}
	var b bytes.Buffer
	if err := gob.NewEncoder(&b).Encode(s); err != nil {
		return err
	}
	return safefile.WriteFile(path, b.Bytes(), 0o644)
}

func (s *state) places(paths []string) []int {
	places := make([]int, len(paths))
	for i, path := range paths {
		at, ok := s.place[path]
		if !ok {
			at = len(s.Files)
			s.place[path], s.Files = at, append(s.Files, file{Path: path})
		}
		places[i] = at
	}
	return places
}

// look brings a file's sum up to date.
func (s *state) look(at int) error {
	f := &s.Files[at]
	path := Resolve(s.dir, f.Path)
	now, err := stampOf(path)
	if err != nil {
		return fmt.Errorf("%s: %w", f.Path, err)
	}
	if now != f.Stamp {
		// A file that changed within the clock's last tick could change again
		// and keep its stamp.
		settled := time.Since(time.Unix(0, now.Changed)).Abs() > now.tick()
		sum, err := safefile.SumFile(path)
		if err != nil {
			return err
		}
		f.Stamp, f.Sum, s.changed = stamp{}, sum, true
		if settled {
			f.Stamp = now
		}
	}
	seen := version{now, f.Sum}
	s.current[at] = seen
	if _, ok := s.since[seen]; !ok {
		s.since[seen] = time.Now()
	}
	return nil
}

// self is the tool of a step that runs in this process. Its contents count,
// and not its time, since mage links the same program anew for every run.
var self = sync.OnceValue(func() string {
	path, _ := os.Executable()
	return path
})

// sum covers all that a step depends on, and its outputs.
func (s *state) sum(step *Step, r record) (digest, error) {
	h := sha256.New()
	fmt.Fprintf(h, "%q %q\n", step.Args, step.Key)
	if step.Advise != nil {
		io.WriteString(h, "advised") // a record from a version that kept no advice is no good
	}
	if step.Discover != nil {
		io.WriteString(h, "discovered")
	}
	files := slices.Concat(s.places(step.Inputs), r.Read, s.places(step.Outputs))
	if step.Func != nil {
		files = append(files, s.places([]string{self()})...)
	}
	for _, at := range files {
		if at < 0 || at >= len(s.Files) {
			return digest{}, os.ErrNotExist
		}
		if _, ok := s.current[at]; !ok {
			if err := s.look(at); err != nil {
				return digest{}, err
			}
		}
		h.Write(s.Files[at].Sum[:])
	}
	for _, at := range r.Sought {
		if at < 0 || at >= len(s.Files) {
			return digest{}, os.ErrNotExist
		}
		h.Write([]byte{byte(s.presenceOf(s.Files[at].Path))})
	}
	return digest(h.Sum(nil)), nil
}

// good reports whether a step can be skipped.
func (s *state) good(step *Step) bool {
	old, ok := s.Steps[step.Outputs[0]]
	sum, err := s.sum(step, old) // even if there is no record, so that the inputs are seen before the step runs
	return ok && err == nil && sum == old.Sum
}

// cost guesses how long a step takes. Compiles never timed are taken to be
// slow, and to keep the order that they were given in.
func (s *state) cost(step *Step) time.Duration {
	if old, ok := s.Steps[step.Outputs[0]]; ok || step.Depfile == "" {
		return old.Took
	}
	if step.Slow != nil && step.Slow() {
		return 8 * time.Hour
	}
	return time.Hour
}

// record remembers a step that succeeded, unless a file that it read was
// changed while it ran: then nobody knows which contents it saw.
func (s *state) record(step *Step, started time.Time, advice []string) error {
	delete(s.Steps, step.Outputs[0])
	s.changed = true
	for _, at := range s.places(step.Outputs) {
		if err := s.look(at); err != nil {
			return fmt.Errorf("%s: the tool reported success, but %w", step.Label, err)
		}
	}
	var listed, more, sought []string
	if step.Depfile != "" {
		text, err := os.ReadFile(Resolve(s.dir, step.Depfile))
		if err != nil {
			return fmt.Errorf("%s: the tool did not list the files that it read: %w", step.Label, err)
		}
		listed = ParseDepfile(string(text))
	}
	if step.Discover != nil {
		more, sought = step.Discover(listed)
	}
	sought = s.watched(sought)
	r := record{Read: s.places(slices.Concat(listed, more)), Sought: s.places(sought), Took: time.Since(started), Advice: advice}
	for _, path := range sought {
		if s.presenceOf(path) != isFile {
			continue
		}
		now, err := stampOf(Resolve(s.dir, path))
		if err != nil || now.Changed > started.UnixNano() && now.Changed < time.Now().UnixNano() {
			return nil // it may have come after the tool looked
		}
	}
	for _, at := range slices.Concat(s.places(step.Inputs), r.Read) {
		if s.look(at) != nil {
			return nil
		}
		seen := s.current[at]
		if s.since[seen].After(started) && seen.Changed > started.Add(-seen.tick()).UnixNano() {
			return nil
		}
	}
	var err error
	r.Sum, err = s.sum(step, r)
	if err == nil {
		s.Steps[step.Outputs[0]] = r
	}
	return err
}
