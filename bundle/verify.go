package bundle

import (
	"context"
	"fmt"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/pack/compare"
	"github.com/cuthin/cuthin/internal/phrase"
)

// VerifyOptions say what [Verify] must prove.
type VerifyOptions struct {
	// Targets lists the GPUs that must run the same code.
	Targets  fatbin.List
	Observer Observer
}

// A Verification is the result of [Verify].
type Verification struct {
	OK   bool          `json:"ok"`
	GPUs []fatbin.Arch `json:"gpus"`
	// Problem names the first difference that thinning does not explain.
	Problem string `json:"problem,omitempty"`
	// Comparison is nil unless OK is set.
	*Comparison
}

// A Comparison counts what a successful verification saw.
type Comparison struct {
	Fatbins int `json:"fatbins"`
	// These count entries: cubins, PTX and the like.
	Identical    int `json:"identical_entries"`
	Recompressed int `json:"recompressed_entries"`
	Precompiled  int `json:"precompiled_entries"`
	Dropped      int `json:"dropped_entries"`
	// HostBytes is how much else was found unchanged.
	HostBytes int64 `json:"host_bytes"`
}

// Verify proves, from its two inputs alone, that each GPU loads the same device
// code from thinned as from original, and that all else is unchanged. Both are
// binaries, or both are packages of one kind. A difference is no error, but a
// result that is not OK.
func Verify(ctx context.Context, original, thinned string, opts VerifyOptions) (*Verification, error) {
	found, err := compare.Paths(ctx, original, thinned, opts.Targets)
	if err != nil {
		return nil, err
	}
	result := &Verification{GPUs: opts.Targets.GPUs()}
	if found.Problem != nil {
		result.Problem = fmt.Sprintf("%s: %v", thinned, found.Problem)
		return result, nil
	}
	result.OK, result.Comparison = true, (*Comparison)(&found.Counts)
	for _, name := range found.Unjudged {
		opts.Observer.say(name, "differs, and was not judged, since each GPU's wheel has its own")
	}
	if len(found.Unserved) > 0 && !opts.Targets.IsAll() {
		opts.Observer.say("", "note: nothing in either file runs on %s", phrase.And(found.Unserved))
	}
	return result, nil
}
