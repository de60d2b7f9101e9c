package records

import "encoding/hex"

// Hashes returns the file's SHA-256 before and after the change, in hexadecimal. A file that was removed has none after.
func (c *Change) Hashes() (was, now string) {
	if len(c.Was) > 0 {
		was = hex.EncodeToString(c.Was[0].Digests["sha256"])
	}
	return was, hex.EncodeToString(c.Now.Digests["sha256"])
}
