package bundle

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"slices"
	"sync/atomic"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/device/scan"
	"github.com/cuthin/cuthin/internal/device/serve"
	"github.com/cuthin/cuthin/internal/device/verify"
	"github.com/cuthin/cuthin/internal/pack"
	"github.com/cuthin/cuthin/internal/phrase"
	"github.com/cuthin/cuthin/thin"
)

// newJob returns the job that some options give a package.
func newJob(in *pack.Opened, opts Options, outputs []pack.Output) (*pack.Job, error) {
	exclusions, err := pack.ParseExclusions(opts.Exclude)
	if err != nil {
		return nil, &UsageError{Err: err}
	}
	r := rules{format: in.Format, thin: opts.Thin, loose: opts.Loose, outputs: outputs}
	switch {
	case !in.Format.Single:
		r.thin.AllowUnserved = true // one member may be meant for other GPUs
	case exclusions.Match(in.Path):
		r.thin = thin.Options{Keep: keepAll}
	}
	return &pack.Job{
		Outputs: outputs, Destination: opts.Output, InPlace: opts.InPlace, DryRun: opts.DryRun,
		Wants: pack.MayHoldCode, Exclusions: exclusions, Decide: r.decide, Removes: opts.Loose,
		DropSignature: opts.Thin.DropSignature, OuterRecords: opts.OuterRecords, LayerCompression: opts.LayerCompression,
		Progress: opts.Observer.stage, CacheFrom: opts.CacheFrom, Options: spell(opts), OwnRule: opts.Thin.Keep != nil,
	}, nil
}

// spell returns, as JSON, the options that decide what a package's files become.
func spell(opts Options) string {
	spelled := struct {
		KeepPTX          bool     `json:"keep_ptx,omitempty"`
		Deep             bool     `json:"deep,omitempty"`
		Strip            bool     `json:"strip,omitempty"`
		Compress         string   `json:"compress,omitempty"`
		Precompile       bool     `json:"precompile,omitempty"`
		DropSignature    bool     `json:"drop_signature,omitempty"`
		MoveOverlay      bool     `json:"move_overlay,omitempty"`
		Loose            bool     `json:"loose,omitempty"`
		Exclude          []string `json:"exclude,omitempty"`
		LayerCompression string   `json:"layer_compression,omitempty"`
	}{
		KeepPTX: opts.Thin.KeepPTX, Deep: opts.Thin.Deep, Strip: opts.Thin.Strip, Precompile: opts.Thin.Precompile != nil,
		DropSignature: opts.Thin.DropSignature, MoveOverlay: opts.Thin.MoveOverlay, Loose: opts.Loose,
		Exclude: slices.Sorted(slices.Values(opts.Exclude)), LayerCompression: opts.LayerCompression,
	}
	if opts.Thin.Compress != fatbin.Raw {
		spelled.Compress = opts.Thin.Compress.String()
	}
	text, _ := json.Marshal(spelled) // of plain values
	return string(text)
}

func keepAll(entries []fatbin.Entry, _ bool) (positions []int) {
	for i := range entries {
		positions = append(positions, i)
	}
	return positions
}

// rules say what becomes of a file, in any format.
type rules struct {
	format  pack.Format
	thin    thin.Options
	loose   bool
	outputs []pack.Output
}

var namedAsLibrary = regexp.MustCompile(`(?i)\.(so(\.\d+)*|dll|pyd|node|exe|fatbin)$`)

// decide scans a file, and plans and verifies each version of it.
func (r rules) decide(ctx context.Context, m *pack.Member, contents io.ReaderAt) *pack.Decision {
	head := scan.Head(contents)
	input, err := thin.Open(contents, m.Size)
	switch {
	case err != nil && !r.format.Single && !namedAsLibrary.MatchString(m.Name):
		// It may start like a binary by chance, and copying it is always safe.
		text := fmt.Sprintf("copied as it is, since it could not be read as a binary (%v)", err)
		return &pack.Decision{Member: m, Notices: []thin.Notice{{Text: text}}}
	case err != nil:
		return pack.Failed(m, err)
	case r.format.Single && !thin.Sniff(head) && !input.HasDeviceCode():
		// That is more likely a slip than a wish to copy it.
		return &pack.Decision{Member: m, Fault: fmt.Errorf("%s is not an ELF or PE binary, an object, an archive or a fatbin; name one of those, or a folder", m.Path)}
	}

	d := &pack.Decision{Member: m, Codes: input.Codes()}
	var unthinned []thin.Notice
	if !r.format.Single {
		unthinned = input.Unthinned()
	}
	d.HasCode = len(d.Codes)+len(unthinned) > 0
	// A file that an earlier run emptied is planned too, for the plan's notice.
	mayOnlyStrip := !r.format.Single && !input.HasDeviceCode() && !input.Emptied()
	if !mayOnlyStrip || r.thin.Strip && scan.IsELF(head) {
		d.Served = slices.DeleteFunc(r.thin.Targets.GPUs(), func(gpu fatbin.Arch) bool { return !input.Serves(gpu) })
		if err := r.plan(ctx, d, input, contents); err != nil {
			return pack.Failed(m, err)
		}
	}
	if mayOnlyStrip && !d.Changes() {
		d.Versions, d.Notices = nil, nil
	}
	d.Notices = append(d.Notices, unthinned...)
	if d.Versions == nil && d.Notices == nil {
		return nil
	}
	return d
}

func (r rules) plan(ctx context.Context, d *pack.Decision, input *thin.Input, contents io.ReaderAt) error {
	isLoose := !r.format.Single && scan.IsLoose(d.Name, scan.Head(contents))
	var found *scan.File
	var err error
	if d.Label != nil || isLoose && r.loose {
		if found, err = scan.Open(contents, d.Size); err != nil {
			return err
		}
		d.Reach = serve.Of(found)
	}
	for _, o := range r.outputs {
		opts := r.thin
		opts.Targets = targetsFor(o, d.Codes)
		v, err := r.version(ctx, input, opts)
		if err != nil {
			return err
		}
		v.Notices = v.Plan.Advice()
		if opts.AllowUnserved && len(d.Codes) > 0 && v.Changed && !slices.ContainsFunc(o.Targets.GPUs(), input.Serves) {
			text := fmt.Sprintf("emptied for %v: it has code only for %s", o.Targets, phrase.List(d.Codes))
			v.Notices = append(v.Notices, thin.Notice{Kind: thin.NoticeEmptied, Text: text})
		}
		d.Notices = append(d.Notices, v.Notices...)
		v.Needless = isLoose && isNeedless(d.Codes, opts)
		if v.Needless && r.loose {
			if !verify.MayRemove(found, opts.Targets) {
				return fmt.Errorf("%w: it was to be removed, and one of the GPUs can run it", verify.ErrFailed)
			}
			v = pack.Version{Targets: v.Targets, Changed: true, Removed: true, Notices: v.Notices, Reach: d.Reach}
		}
		d.Versions = append(d.Versions, v)
	}
	return nil
}

func (r rules) version(ctx context.Context, input *thin.Input, opts thin.Options) (v pack.Version, err error) {
	if opts.AllowUnserved && opts.Keep == nil {
		if err := input.CheckLost(opts.Targets); err != nil {
			return v, err
		}
	}
	var compiled atomic.Bool
	if compile := opts.Precompile; compile != nil {
		opts.Precompile = func(ctx context.Context, ptx []byte, options string, arch fatbin.Arch) ([]byte, error) {
			compiled.Store(true)
			return compile(ctx, ptx, options, arch)
		}
	}
	if v.Plan, err = input.Plan(ctx, opts); err != nil {
		return v, err
	}
	v.Compiled = compiled.Load()
	v.Targets = opts.Targets
	v.Changed = v.Plan.Changed()
	v.Size = v.Plan.Size()
	// A single binary is verified beside its writing.
	if v.Changed && !r.format.Single {
		err = v.Plan.Verify(v.Plan, v.Size)
	}
	if err == nil && r.format.TellsGPUs {
		v.Reach, err = v.Plan.Reach()
	}
	return v, err
}

// isNeedless reports whether no driver could take a loose file for any of the targets.
// It is a variable so that a test can make it wrong.
var isNeedless = func(codes []fatbin.Entry, opts thin.Options) bool {
	return len(codes) == 1 && opts.Keep == nil && len(opts.Targets.Needs(codes)) == 0 && !(opts.KeepPTX && codes[0].Kind == fatbin.PTX)
}

// targetsFor returns what an output must keep of a binary with the given code.
// Of its later GPUs, those count that we know of, or that the binary was built for.
func targetsFor(o pack.Output, codes []fatbin.Entry) fatbin.List {
	targets := slices.Clone(o.Targets)
	for _, gpu := range o.Later {
		builtFor := func(code fatbin.Entry) bool { return code.Arch.GPU() == gpu }
		if slices.Contains(fatbin.Known(), gpu) || slices.ContainsFunc(codes, builtFor) {
			targets = append(targets, fatbin.Target{Arch: gpu, Cubin: true})
		}
	}
	return targets
}
