package stack

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/klauspost/compress/zstd"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/device/serve"
	"github.com/cuthin/cuthin/internal/pack"
	"github.com/cuthin/cuthin/internal/pack/records"
	"github.com/cuthin/cuthin/internal/pack/tar"
	"github.com/cuthin/cuthin/internal/version"
	"github.com/cuthin/cuthin/thin"
)

// A Memo is what a later run must know of one archive in one output, so that it need not read it.
// It says nothing of the job's other outputs, and nothing of the places of the input and the output.
type Memo struct {
	// Key is a digest of the archive, the GPUs, the options and the program.
	Key string `json:"key"`
	// Data is a memo in JSON, compressed. Only the build that wrote it reads it, so its form may change freely.
	Data []byte `json:"data"`
}

// A memo holds three things: the outcome, the names that later archives may hide or link to, and what else the outcome depended on.
type memo struct {
	Key         string
	Size        int64
	Compression tar.Compression
	Packed      *tar.Packed

	// These have an element for each member.
	Kinds        []pack.Kind
	Names, Links names
	Files        []memoFile

	Spared []int64
	// Below is empty unless the outcome depended on the archives below.
	Below string
}

// A memoFile is a decision, as far as it concerns one output.
type memoFile struct {
	Member   int
	At, Size int64

	Version *memoVersion    `json:",omitempty"`
	Change  *records.Change `json:",omitempty"`
	Record  *memoRecord     `json:",omitempty"`

	Notices  []thin.Notice `json:",omitempty"`
	Codes    []memoCode    `json:",omitempty"`
	HasCode  bool          `json:",omitempty"`
	Served   []fatbin.Arch `json:",omitempty"`
	Reach    serve.Reach   `json:",omitzero"`
	Unopened string        `json:",omitempty"`
}

type memoVersion struct {
	Size     int64
	Needless bool
	Notices  []thin.Notice
	Reach    serve.Reach
}

type memoCode struct {
	Kind uint16
	Arch fatbin.Arch
}

// A memoRecord has the names that a record lists, but not its hashes, which would take ten times the room.
type memoRecord struct {
	Lists  names
	Basis  []byte
	Remark string
}

// names are stored as how much to cut from the end of the one before, and what to add. They need not be UTF-8.
type names []string

func (all names) MarshalJSON() ([]byte, error) {
	steps := make([]string, len(all))
	last := ""
	for k, name := range all {
		same := 0
		for same < min(len(last), len(name)) && last[same] == name[same] {
			same++
		}
		quoted := strconv.Quote(name[same:])
		steps[k] = strconv.Itoa(len(last)-same) + " " + quoted[1:len(quoted)-1]
		last = name
	}
	return json.Marshal(steps)
}

func (all *names) UnmarshalJSON(text []byte) error {
	var steps []string
	if err := json.Unmarshal(text, &steps); err != nil {
		return err
	}
	last := ""
	for _, step := range steps {
		number, quoted, _ := strings.Cut(step, " ")
		cut, err1 := strconv.Atoi(number)
		added, err2 := strconv.Unquote(`"` + quoted + `"`)
		if err1 != nil || err2 != nil || cut < 0 || cut > len(last) {
			return errDamaged
		}
		last = last[:len(last)-cut] + added
		*all = append(*all, last)
	}
	return nil
}

var errDamaged = errors.New("the memo is damaged")

// maxMemo bounds a memo that is not compressed. It is enough for a few million members.
const maxMemo = 64 << 20

func (m *memo) encode() (Memo, error) {
	text, err := json.Marshal(m)
	if err != nil {
		return Memo{}, err
	}
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithEncoderLevel(zstd.SpeedBetterCompression))
	if err != nil {
		return Memo{}, err
	}
	return Memo{Key: m.Key, Data: encoder.EncodeAll(text, nil)}, nil
}

// decode checks the checksum that zstd keeps.
func (stored Memo) decode() (*memo, error) {
	decoder, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxMemo))
	if err != nil {
		return nil, err
	}
	defer decoder.Close()
	m := new(memo)
	text, err := decoder.DecodeAll(stored.Data, nil)
	if err == nil {
		err = json.Unmarshal(text, m)
	}
	isStray := func(f memoFile) bool { return f.Member < 0 || f.Member >= len(m.Kinds) }
	isSound := m.Key == stored.Key && len(m.Names) == len(m.Kinds) && len(m.Links) == len(m.Kinds)
	if err != nil || !isSound || slices.ContainsFunc(m.Files, isStray) {
		return nil, errDamaged
	}
	return m, nil
}

func digest(facts ...any) string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendln(nil, facts...)))
}

// memoKey returns the key for the archive at a position, in the output at position i. It is empty if there can be no memo.
func (a *attempt) memoKey(position, i int) string {
	build := version.Build()
	if build == "" || a.job.OwnRule {
		return ""
	}
	o := a.job.Outputs[i]
	return digest(build, a.job.Options, o.Targets, o.Later, a.compressions[i], a.Label != nil, a.Keys[position])
}

// Memo returns that of the layer at a position, in the output at position i. Its key is empty if the layer must always be read.
func (r *Result) Memo(ctx context.Context, position, i int) (Memo, error) {
	a, l := r.from, r.Layers[position]
	if l.recalled != nil {
		return l.recalled.stored[i], nil
	}
	m := &memo{Key: a.memoKey(position, i), Size: l.Size, Compression: l.Compression, Packed: l.Packed[i]}
	for _, d := range l.decisions {
		// The key does not tell toolkits apart.
		if d.Fault != nil || d.In(i).Compiled {
			return Memo{}, nil
		}
	}
	m.Spared = slices.Sorted(maps.Keys(l.spared))
	if l.looksBelow[i] {
		m.Below = a.below(position)
	}
	err := l.Before(ctx, func(member *pack.Member) error {
		if member.Decision != nil {
			f := r.memoOf(member.Decision, i)
			f.Member = len(m.Kinds)
			m.Files = append(m.Files, f)
		}
		m.Kinds = append(m.Kinds, member.Kind)
		m.Names = append(m.Names, member.Name)
		m.Links = append(m.Links, member.Link)
		return nil
	})
	if err != nil {
		return Memo{}, err
	}
	return m.encode()
}

func (r *Result) memoOf(d *pack.Decision, i int) memoFile {
	f := memoFile{At: d.At, Size: d.Size, HasCode: d.HasCode, Reach: d.Reach, Unopened: d.Unopened, Notices: d.Notices}
	for _, code := range d.Codes {
		f.Codes = append(f.Codes, memoCode{uint16(code.Kind), code.Arch})
	}
	gpus := r.from.job.Outputs[i].Targets.GPUs()
	f.Served = slices.DeleteFunc(gpus, func(gpu fatbin.Arch) bool { return !slices.Contains(d.Served, gpu) })
	for _, v := range d.Versions {
		f.Notices = f.Notices[len(v.Notices):] // the versions' come first
	}
	if v := d.In(i); d.Versions != nil {
		f.Version = &memoVersion{Size: v.Size, Needless: v.Needless, Notices: v.Notices, Reach: v.Reach}
		f.Change = withLikelyHashes(d.Name, d.Change(i))
	}
	if d.IsRecord() {
		mending := r.mendings[i][d]
		f.Change = withLikelyHashes(d.Name, mending.Change)
		f.Record = &memoRecord{Basis: mending.Basis, Lists: listedBy(d)}
		// What is said of a damaged record depends on more than its basis.
		if mending.Basis != nil {
			f.Record.Remark = mending.Remark
		}
	}
	return f
}

// listedBy returns nothing for a damaged record, which never changes.
func listedBy(d *pack.Decision) (listed names) {
	text, _ := d.Text() // it was read once
	record, err := records.Parse(d.Name, text)
	for k := 0; err == nil && k < len(record.Entries); k++ {
		listed = append(listed, record.Locate(record.Entries[k]))
	}
	return listed
}

// withLikelyHashes leaves out those that a run takes only because some other archive's record needs them.
func withLikelyHashes(name string, change *records.Change) *records.Change {
	if change == nil {
		return nil
	}
	likely := records.Likely(name, nil)
	only := func(sums records.Sums) records.Sums {
		sums.Digests = maps.Clone(sums.Digests)
		maps.DeleteFunc(sums.Digests, func(algorithm string, _ []byte) bool { return !slices.Contains(likely, algorithm) })
		return sums
	}
	return &records.Change{Was: []records.Sums{only(change.Was[0])}, Now: only(change.Now), Removed: change.Removed}
}
