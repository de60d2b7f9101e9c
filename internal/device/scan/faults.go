package scan

import (
	"cmp"
	"fmt"

	"github.com/cuthin/cuthin/internal/binfmt/elf"
	"github.com/cuthin/cuthin/internal/phrase"
)

// Faults are mistakes of a file's build that bear on its verdict. Thinning leaves them as they are.
type Faults struct {
	// linkLosses is by the number of the architecture.
	linkLosses map[int]LinkLoss
	// versionNeed, if set, says why the loader aborts unless the process has loaded another library.
	versionNeed error
}

// FindFaults may read symbol tables and open entries, so a scan does not do it by itself.
func (f *File) FindFaults() (faults Faults, err error) {
	if f.Format == ELF && f.ELF != nil && (f.HasFatbins() || f.Unthinned.Any()) {
		// The loader needs no section table, so one that cannot be followed is no fault.
		if linkage, err := elf.ReadLinkage(f.R); err == nil {
			faults.versionNeed = versionNeed(linkage)
		}
	}
	faults.linkLosses, err = f.findLinkLosses()
	return faults, err
}

func versionNeed(l *elf.Linkage) error {
	names := l.UnloadedVersionSources()
	if len(names) == 0 {
		return nil
	}
	return fmt.Errorf("it asks %s for symbol versions but does not load it, so the loader aborts unless something else has; "+
		"link it again, or rename the dependency with a current patchelf --replace-needed", phrase.Name(names[0]))
}

// WhyNotLoaded returns the reason, if any, why the file does not load by itself.
func (f *File) WhyNotLoaded() error { return cmp.Or(f.Unloadable, f.Faults.versionNeed) }
