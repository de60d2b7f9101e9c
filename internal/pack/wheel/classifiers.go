package wheel

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// classifierBranches has the first two levels of PyPI's classifiers. The second is nil where
// it grows often, as all deeper ones do: only the package trove-classifiers can judge those.
var classifierBranches = map[string][]string{
	"Development Status": {"1 - Planning", "2 - Pre-Alpha", "3 - Alpha", "4 - Beta", "5 - Production/Stable", "6 - Mature", "7 - Inactive"},
	"Environment":        nil,
	"Framework":          nil,
	"Intended Audience": {
		"Customer Service", "Developers", "Education", "End Users/Desktop", "Financial and Insurance Industry",
		"Healthcare Industry", "Information Technology", "Legal Industry", "Manufacturing", "Other Audience", "Religion",
		"Science/Research", "System Administrators", "Telecommunications Industry",
	},
	"License":          nil,
	"Natural Language": nil,
	"Operating System": {
		"Android", "BeOS", "MacOS", "Microsoft", "OS Independent", "OS/2", "Other OS", "PDA Systems", "POSIX", "PalmOS",
		"RISC OS", "Unix", "iOS",
	},
	"Programming Language": nil,
	"Topic": {
		"Adaptive Technologies", "Artistic Software", "Communications", "Database", "Desktop Environment", "Documentation",
		"Education", "File Formats", "Games/Entertainment", "Home Automation", "Internet", "Multimedia", "Office/Business",
		"Other/Nonlisted Topic", "Printing", "Religion", "Scientific/Engineering", "Security", "Sociology",
		"Software Development", "System", "Terminals", "Text Editors", "Text Processing", "Utilities",
	},
	"Typing": {"Stubs Only", "Typed"},
}

func checkClassifier(classifier string) error {
	parts := strings.Split(classifier, " :: ")
	malformed := func(part string) bool {
		return part == "" || part != strings.TrimSpace(part) || strings.Contains(part, "::")
	}
	if len(parts) < 2 || slices.ContainsFunc(parts, malformed) {
		return fmt.Errorf(`PyPI has no classifier %q: put one space on each side of each ::, as in "Environment :: GPU"`, classifier)
	}
	branches, known := classifierBranches[parts[0]]
	if !known {
		return fmt.Errorf("PyPI has no classifier %q: start with one of %s", classifier, strings.Join(slices.Sorted(maps.Keys(classifierBranches)), ", "))
	}
	if branches != nil && !slices.Contains(branches, parts[1]) {
		return fmt.Errorf("PyPI has no classifier %q: after %s comes one of %s", classifier, parts[0], strings.Join(branches, ", "))
	}
	return nil
}
