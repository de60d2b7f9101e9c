package wheel

import (
	"errors"
	"fmt"
	"maps"
	"mime"
	"net/mail"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/github/go-spdx/v2/spdxexp"
)

// PyPI's limits, in characters.
const (
	longestSummary  = 512
	longestURLLabel = 32
)

// privatePrefix starts the classifiers by which a project says that it must never be on PyPI.
const privatePrefix = "Private ::"

// IsPrivate reports whether a project with these classifiers is not meant for PyPI.
func IsPrivate(classifiers []string) bool {
	return slices.ContainsFunc(classifiers, func(c string) bool { return strings.HasPrefix(c, privatePrefix) })
}

// CheckStandards reports the first value that passes [Project.Check], yet that Python's standards forbid.
func (p Project) CheckStandards() error {
	if valid, _ := spdxexp.ValidateLicenses([]string{p.License}); p.License != "" && !valid {
		return fmt.Errorf(`%q is not an SPDX expression: write one such as "MIT", "Apache-2.0 OR MIT" or "LicenseRef-Proprietary"`, p.License)
	}
	for _, classifier := range p.Classifiers {
		if p.License != "" && strings.HasPrefix(classifier, "License ::") {
			return fmt.Errorf("the license expression takes the place of the classifier %q: remove that", classifier)
		}
	}
	if kind, _, _ := mime.ParseMediaType(p.ReadmeType); p.ReadmeType != "" && !slices.Contains(descriptionTypes, kind) {
		return fmt.Errorf("%q is no type for a readme: choose from %s", p.ReadmeType, strings.Join(descriptionTypes, ", "))
	}
	for _, list := range []string{p.AuthorEmail, p.MaintainerEmail} {
		if _, err := mail.ParseAddressList(list); list != "" && err != nil {
			return fmt.Errorf(`%q holds no valid email address: write one like "team@example.com"`, list)
		}
	}
	for _, requirement := range slices.Concat(p.Requires, p.extraRequirements()) {
		if err := checkRequirement(requirement); err != nil {
			return fmt.Errorf("%q is not a requirement: %w", requirement, err)
		}
	}
	return checkSpecifiers(p.RequiresPython)
}

var descriptionTypes = []string{"text/markdown", "text/x-rst", "text/plain"}

// CheckForPyPI reports the first value for which PyPI would refuse an upload, and other indexes would not.
func (p Project) CheckForPyPI() error {
	if strings.Contains(p.Version, "+") {
		return fmt.Errorf("PyPI refuses a version with a +, such as %s: remove that part", p.Version)
	}
	if n := utf8.RuneCountInString(p.Summary); n > longestSummary {
		return fmt.Errorf("the description has %d characters, and PyPI takes %d: move the rest to the readme", n, longestSummary)
	}
	for _, requirement := range slices.Concat(p.Requires, p.extraRequirements()) {
		if isDirect(requirement) {
			return fmt.Errorf("PyPI refuses a requirement with a URL, such as %q: name a version instead", requirement)
		}
	}
	for _, label := range slices.Sorted(maps.Keys(p.URLs)) {
		if utf8.RuneCountInString(label) > longestURLLabel {
			return fmt.Errorf("PyPI takes %d characters for the label of a URL: shorten %q", longestURLLabel, label)
		}
		address, err := url.Parse(p.URLs[label])
		if err != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https" {
			return fmt.Errorf("PyPI refuses the URL %q: write it whole, starting with https://", p.URLs[label])
		}
	}
	for _, classifier := range p.Classifiers {
		if err := checkClassifier(classifier); err != nil {
			return err
		}
	}
	return nil
}

func isDirect(requirement string) bool {
	beforeMarker, _, _ := strings.Cut(requirement, ";")
	return strings.Contains(beforeMarker, "@")
}

func checkRequirement(requirement string) error {
	start := markerStart
	if isDirect(requirement) {
		start = markerAfterURL
	}
	parts := start.Split(requirement, 2)
	if len(parts) == 2 && !isMarker(parts[1]) {
		return errors.New(`write its condition like python_version < '3.11' and sys_platform == 'linux'`)
	}
	if isDirect(requirement) {
		return nil
	}
	return checkSpecifiers(parts[0])
}

var oneSpecifier = regexp.MustCompile(`(~=|===?|!=|<=?|>=?)\s*([\w.*+!-]+)`)

// checkSpecifiers holds each comparison in text to PEP 440.
func checkSpecifiers(text string) error {
	for _, m := range oneSpecifier.FindAllStringSubmatch(text, -1) {
		operator, version := m[1], m[2]
		if operator == "===" {
			continue
		}
		if operator == "==" || operator == "!=" {
			version = strings.TrimSuffix(version, ".*")
		} else if strings.ContainsAny(version, "*+") {
			return fmt.Errorf("%s cannot have a * or a +, which only == and != take", m[0])
		}
		if _, err := NormalizeVersion(version); err != nil {
			return err
		}
		if operator == "~=" && !strings.Contains(version, ".") {
			return fmt.Errorf("%s needs two numbers, as in %s.0", m[0], m[0])
		}
	}
	return nil
}

const markerOperand = `(?:'[^']*'|"[^"]*"|\b(?:python_(?:full_)?version|os_name|sys_platform|extra|implementation_(?:name|version)|` +
	`platform_(?:release|system|version|machine|python_implementation))\b)`

var (
	markerComparison = regexp.MustCompile(markerOperand + `\s*(?:~=|===?|!=|<=?|>=?|not\s+in|in)\s*` + markerOperand)
	markerCompound   = regexp.MustCompile(`\(\s*\x00\s*\)|\x00\s*(?:and|or)\s*\x00`)
)

// isMarker reports whether text is a condition of PEP 508. It reduces each part to a NUL, from the inside out.
func isMarker(text string) bool {
	text = markerComparison.ReplaceAllString(text, "\x00")
	for markerCompound.MatchString(text) {
		text = markerCompound.ReplaceAllString(text, "\x00")
	}
	return strings.TrimSpace(text) == "\x00"
}
