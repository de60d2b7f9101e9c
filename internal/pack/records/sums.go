package records

import (
	"crypto/md5"
	"crypto/sha256"
	"crypto/sha3"
	"crypto/sha512"
	"encoding/base64"
	"hash"
	"hash/crc32"
	"io"
	"regexp"
	"slices"
)

// Algorithms holds the hashes that records use, by Python's names.
var Algorithms = map[string]func() hash.Hash{
	"md5":      md5.New,
	"sha256":   sha256.New,
	"sha384":   sha512.New384,
	"sha512":   sha512.New,
	"sha3_256": func() hash.Hash { return sha3.New256() },
	"sha3_384": func() hash.Hash { return sha3.New384() },
	"sha3_512": func() hash.Hash { return sha3.New512() },
}

// Sums identify a file's contents.
type Sums struct {
	Size int64
	CRC  uint32
	// Digests holds hashes by their algorithms.
	Digests map[string][]byte
}

// SumsOf reads all of r.
func SumsOf(r io.Reader, algorithms ...string) (sums Sums, err error) {
	crc := crc32.NewIEEE()
	writers := []io.Writer{crc}
	hashes := map[string]hash.Hash{}
	for _, name := range algorithms {
		hashes[name] = Algorithms[name]()
		writers = append(writers, hashes[name])
	}
	sums.Size, err = io.Copy(io.MultiWriter(writers...), r)
	sums.CRC = crc.Sum32()
	sums.Digests = map[string][]byte{}
	for name, h := range hashes {
		sums.Digests[name] = h.Sum(nil)
	}
	return sums, err
}

// Spell returns a digest as a wheel's RECORD has it.
func Spell(algorithm string, digest []byte) string {
	return algorithm + "=" + base64.RawURLEncoding.EncodeToString(digest)
}

// HashOf returns what a wheel's RECORD says of a small file.
func HashOf(data []byte) string {
	digest := sha256.Sum256(data)
	return Spell("sha256", digest[:])
}

var (
	systemPath = regexp.MustCompile(`(^|/)(usr|opt/nvidia)/`)
	pythonPath = regexp.MustCompile(`/local/.*-packages/`)
)

// Likely returns the algorithms by which records probably list the file at path, and more besides.
// In a stream, a file may be gone by the time that its record comes. A wrong guess ends in a [NeedError].
func Likely(path string, more []string) []string {
	all := append([]string{"sha256"}, more...)
	if systemPath.MatchString(path) && !pythonPath.MatchString(path) {
		all = append(all, "md5")
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// A NeedError says that the work must be done again, with one more algorithm.
type NeedError struct{ Algorithm string }

func (e *NeedError) Error() string { return "a record needs a hash by " + e.Algorithm }
