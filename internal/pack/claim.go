package pack

import (
	"github.com/cuthin/cuthin/internal/device/stamp"
)

// A Claim is what thinning has written in an image's settings. The judge holds it to the image's files, and to the original's claim.
type Claim struct {
	// Text is all of it. It is empty if the image has none.
	Text string
	// Err says how its parts disagree.
	Err error

	// Admitted holds the GPUs that the image may start on, which are all unless Limits is set.
	Admitted stamp.Set
	Limits   bool
	// Named holds those that it was thinned for.
	Named stamp.Set

	// History has a line for each run that came after the image was built.
	History []string
	// Original is the digest of the last run's input, and Digest is the image's own.
	Original, Digest string
}
