package thin

import (
	"github.com/cuthin/cuthin/internal/device/serve"
)

// Reach returns what each GPU gets from the variant. A linked file is not scanned again once the plan has been verified.
func (p *Plan) Reach() (serve.Reach, error) {
	found := p.verified.Load()
	if !p.changed {
		found = p.original
	}
	// The scan of an object leaves out the fatbins in its data.
	if found == nil || !found.Linked() {
		return serve.OfVariant(p)
	}
	reach := serve.Of(found)
	reach.Lost = reach.Lost.Or(p.lost)
	return reach, nil
}
