package zip

import (
	"bytes"
	"errors"
	"regexp"
)

// signingBlockMagic ends the block before the directory in which an Android package is signed.
const signingBlockMagic = "APK Sig Block 42"

// signature matches the members that sign a jar, a NuGet package or a wheel.
var signature = regexp.MustCompile(`(?i)^(META-INF/([^/]+\.(SF|RSA|DSA|EC)|SIG-[^/]+)|\.signature\.p7s|[^/]+\.dist-info/RECORD\.(jws|p7s))$`)

// IsSignature reports whether the member of that name signs the others.
func IsSignature(name string) bool { return signature.MatchString(name) }

// jarManifest is the member in which a signed jar keeps a digest of each of the others.
const jarManifest = "META-INF/MANIFEST.MF"

// A line of a manifest goes on in the lines after it that start with a space.
var (
	digestLine   = regexp.MustCompile(`(?im)^[\w-]+-Digest: .*\n(?: .*\n)*`)
	emptySection = regexp.MustCompile(`(?im)^Name: .*\n(?: .*\n)*(?:\r?\n|\z)`)
)

// withoutDigests returns a jar's manifest as it was before signing.
func withoutDigests(manifest []byte) []byte {
	return emptySection.ReplaceAll(digestLine.ReplaceAll(manifest, nil), nil)
}

func judgeManifest(before, after []byte) error {
	if !bytes.Equal(withoutDigests(before), after) {
		return errors.New("its contents changed")
	}
	return nil
}
