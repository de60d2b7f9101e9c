package bundle

import (
	"context"
	"errors"
	"fmt"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/pack"
	"github.com/cuthin/cuthin/internal/pack/judge"
	"github.com/cuthin/cuthin/internal/pack/wheel"
	"github.com/cuthin/cuthin/internal/phrase"
)

// VerifyOptions say what [Verify] must prove.
type VerifyOptions struct {
	// Targets lists the GPUs that must run the same code.
	Targets    fatbin.List
	Registries RegistryOptions
	Observer   Observer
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
	before, err := openPackage(ctx, pack.Source{Path: original, Thorough: true, Besides: thinned, Registries: opts.Registries})
	if err != nil {
		return nil, err
	}
	defer before.Close()
	found, problem := compare(ctx, before, thinned, opts.Targets)
	result := &Verification{GPUs: opts.Targets.GPUs()}
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case errors.As(problem, new(judge.OriginalError)) && before.Format.Single:
		return nil, fmt.Errorf("%s: %w", original, errors.Unwrap(problem))
	case problem != nil:
		result.Problem = fmt.Sprintf("%s: %v", thinned, problem)
		return result, nil
	}
	result.OK, result.Comparison = true, (*Comparison)(&found.Counts)
	if found.OtherOriginal != "" {
		opts.Observer.say(thinned, "note: it names %s as its original, which is not the digest of %s; a copy in another form has another digest",
			phrase.Name(found.OtherOriginal), original)
	}
	if len(found.Unserved) > 0 && !opts.Targets.IsAll() {
		opts.Observer.say("", "note: nothing in either file runs on %s", phrase.And(found.Unserved))
	}
	return result, nil
}

func compare(ctx context.Context, before *pack.Opened, thinned string, targets fatbin.List) (judge.Findings, error) {
	after, err := openPackage(ctx, pack.Source{Path: thinned, Thorough: true, Besides: before.Path, Registries: before.Registries})
	if err != nil {
		return judge.Findings{}, err
	}
	defer after.Close()
	a, b := before, after
	// A wheel that was given another kind of name is still the archive that it was.
	if a.Format.Noun != b.Format.Noun {
		a, b = a.Base(), b.Base()
	}
	if a.Format.Noun != b.Format.Noun {
		return judge.Findings{}, fmt.Errorf("the original is %s, and this is %s", before.Format.Noun, after.Format.Noun)
	}
	if original, ok := a.Package.(*wheel.Package); ok {
		return compareWheels(ctx, original.Wheel, b.Package.(*wheel.Package).Wheel, targets)
	}
	return judge.Packages(ctx, a.Walk, b.Walk, targets)
}

// compareWheels also judges what a wheel for one GPU says of itself.
func compareWheels(ctx context.Context, original, thinned *wheel.Wheel, targets fatbin.List) (judge.Findings, error) {
	derived, err := wheel.Derive(original, thinned, targets.GPUs())
	if err != nil {
		return judge.Findings{}, err
	}
	found, err := judge.Packages(ctx, derived.Before, derived.After, targets)
	if err != nil {
		return found, err
	}
	return found, derived.CheckLost(found.Lost, found.PossiblyLost)
}
