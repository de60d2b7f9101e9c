package thin

import (
	"fmt"
	"slices"

	"github.com/cuthin/cuthin/internal/phrase"
)

// Unthinned returns a notice for each kind of device code that the input holds
// outside fatbins, and that every variant keeps: AMD's HIP code, Clang's offload
// packages, and cubins that are embedded as plain arrays.
// The data of an input that has fatbins is not
// searched for those, since that would slow thinning down.
func (in *Input) Unthinned() []Notice { return slices.Clone(in.unthinned()) }

func (in *Input) findUnthinned() (notices []Notice) {
	say := func(when bool, format string, args ...any) {
		if when {
			notices = append(notices, Notice{Text: fmt.Sprintf(format, args...)})
		}
	}
	hasHIP := in.file.HasHIPSections()
	if !hasHIP && !in.file.HasFatbins() && !in.HasDeviceCode() {
		found, err := in.whole().FindUnthinned()
		say(err != nil, "it has no fatbins, and the search for other device code failed: %v", err)
		say(len(found.Arrays) > 0, "the %s that it embeds as plain arrays cannot be thinned, since the host knows their sizes", phrase.Count(len(found.Arrays), "cubin"))
		hasHIP = len(found.HIP) > 0
	}
	say(in.file.HasOffloadSections(), "it holds device code in Clang's offload packages (.llvm.offloading), which is not thinned")
	say(hasHIP, "it holds HIP code for AMD's GPUs, which is not thinned")
	return notices
}
