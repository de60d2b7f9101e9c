package cli

import (
	"context"
	"fmt"
	"io"

	"github.com/cuthin/cuthin/bundle"
	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/phrase"
)

// Verify is cuthin verify.
type Verify struct {
	Original string   `arg:"" help:"The file, folder, archive, wheel or image before thinning."`
	Thinned  string   `arg:"" help:"The thinned copy of it."`
	Arch     []string `sep:"none" placeholder:"LIST" help:"The GPUs that must run the same code."`

	RegistryFlags `embed:""`
}

// Help returns the command's description and examples.
func (Verify) Help() string {
	return `Compares the two, and exits 1 at the first difference that thinning for these GPUs does not explain.

Examples:

	cuthin verify dist/fat/libblur.so dist/sm_90/libblur.so --arch sm_90
	cuthin verify site-packages small --arch H100`
}

// Run compares the two files.
func (v Verify) Run(ctx context.Context, c *Console) error {
	list, err := c.archList(ctx, v.Arch, nil)
	if err != nil {
		return err
	}
	result, err := bundle.Verify(ctx, v.Original, v.Thinned, bundle.VerifyOptions{Targets: list, Registries: v.registries(c), Observer: c.observer()})
	if err != nil {
		return err
	}
	return c.verdict(result.OK, result, func(w io.Writer) { printVerification(w, result, list) })
}

func printVerification(w io.Writer, r *bundle.Verification, list fatbin.List) {
	if !r.OK {
		fmt.Fprintf(w, "FAILED: %s\n", phrase.Name(r.Problem))
		return
	}
	code := "the same device code"
	if r.Precompiled > 0 {
		code += ", or a cubin precompiled from it,"
	}
	fmt.Fprintf(w, "ok: %s loads on %v, and the host's %v are unchanged\n", code, list, phrase.Size(r.HostBytes))
	fmt.Fprintf(w, "%d fatbins; entries: %d identical, %d recompressed, %d precompiled, %d dropped\n",
		r.Fatbins, r.Identical, r.Recompressed, r.Precompiled, r.Dropped)
}
