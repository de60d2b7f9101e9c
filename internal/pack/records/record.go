// Package records keeps package managers' records true of files that were rewritten.
package records

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/csv"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A kind is one sort of record. Each lists paths that start from a folder above its own.
type kind struct {
	// folder and name match the ends of the record's folder and name.
	folder, name string
	base         string
	parse        func(*Record) error
}

// Of two kinds whose paths start from one folder, the later may list the earlier.
var kinds = []kind{
	{".dist-info", "/RECORD", "..", parsePython},
	{"/conda-meta", ".json", "..", parseConda("sha256_in_prefix", "")}, // its other sums describe the file in the package
	{"/info", "/paths.json", "..", parseConda("sha256", "size_in_bytes")},
	{"/info", "/files", "..", parseLines("")},
	{"/var/lib/dpkg/info", ".md5sums", "../../../..", parseLines("md5")},
	{"/var/lib/dpkg/status.d", ".md5sums", "../../../..", parseLines("md5")},
	{"/var/lib/dpkg/info", ".list", "../../../..", parseLines("")},
}

// kindOf returns the position of a record's kind, or -1 for a name that is no record's.
func kindOf(name string) int {
	return slices.IndexFunc(kinds, func(k kind) bool {
		return strings.HasSuffix(name, k.name) && strings.HasSuffix(path.Dir("/"+strings.TrimLeft(name, "./")), k.folder)
	})
}

// Is reports whether a name, with slashes, is that of a record.
func Is(name string) bool { return kindOf(name) >= 0 }

// Compare orders the names of records so that each comes before any that may list it. A record lists what lies below its base.
func Compare(a, b string) int {
	depth := func(name string) int {
		base := path.Join(path.Dir(name), kinds[kindOf(name)].base, "x")
		return strings.Count(base, "/") - 2*strings.Count("/"+base, "/..")
	}
	return cmp.Or(depth(b)-depth(a), kindOf(a)-kindOf(b))
}

// A Record is a file that lists others. It is edited where it stands, so that all else in it survives.
type Record struct {
	Entries []Entry

	text []byte
	base string
	// encode spells a digest.
	encode func([]byte) string
}

// An Entry is what a record says of one file.
type Entry struct {
	Path string // as it is listed
	// Algorithm is "" if there is no hash.
	Algorithm string
	Digest    []byte
	Size      int64 // -1 if it is not recorded

	whole, digest, size span
	// inList is set if commas part the entry from others.
	inList bool
}

// A span is a part of a record's text.
type span struct{ start, end int }

// Parse reads a record. Its name, with slashes, says what kind it is.
func Parse(name string, text []byte) (*Record, error) {
	k := kinds[kindOf(name)]
	r := &Record{text: text, base: path.Dir(name) + "/" + k.base + "/", encode: hex.EncodeToString}
	return r, k.parse(r)
}

// Locate returns the path of an entry's file. It starts where the record's own name does, unless it is absolute.
func (r *Record) Locate(e Entry) string {
	if path.IsAbs(e.Path) {
		return e.Path
	}
	return r.base + e.Path
}

// parsePython reads the RECORD of a wheel, or of what pip or uv installed. It is CSV:
//
//	blur/libblur.so,sha256=AVTFPZpEKzuHr7OvQZmhaU3LvwKz06AJw8mT_pNh2yI,3144
//	blur-1.0.dist-info/RECORD,,
func parsePython(r *Record) error {
	r.encode = base64.RawURLEncoding.EncodeToString
	rows := csv.NewReader(bytes.NewReader(r.text))
	rows.FieldsPerRecord = 3
	rows.ReuseRecord = true
	for {
		start := int(rows.InputOffset())
		fields, err := rows.Read()
		if err == io.EOF {
			return nil
		}
		if err != nil {
			return fmt.Errorf("not rows of path, hash and size: %w", err)
		}
		e := Entry{Path: fields[0], Size: -1, whole: span{start, int(rows.InputOffset())}}
		algorithm, digest, _ := strings.Cut(fields[1], "=")
		e.Algorithm = algorithm
		e.Digest, _ = base64.RawURLEncoding.DecodeString(strings.TrimRight(digest, "=")) // a malformed one matches no file
		e.size = r.lastIn(e.whole, fields[2])
		e.digest = r.lastIn(span{start, e.size.start}, digest)
		if fields[2] != "" {
			e.Size, err = strconv.ParseInt(fields[2], 10, 64)
		}
		if err != nil || fields[2] != "" && e.Size < 0 {
			line, _ := rows.FieldPos(0)
			return fmt.Errorf("line %d: %q is not a size", line, fields[2])
		}
		r.Entries = append(r.Entries, e)
	}
}

// lastIn returns where a value last stands within a span. It is empty if the value is spelled otherwise there.
func (r *Record) lastIn(s span, value string) span {
	i := bytes.LastIndex(r.text[s.start:s.end], []byte(value))
	if i < 0 {
		return span{s.end, s.end}
	}
	return span{s.start + i, s.start + i + len(value)}
}

// parseLines reads a path on each line, which follows a hash and two spaces if there is an algorithm.
func parseLines(algorithm string) func(*Record) error {
	return func(r *Record) error {
		at := 0
		for line := range strings.Lines(string(r.text)) {
			e := Entry{Path: strings.TrimRight(line, "\r\n"), Size: -1, whole: span{at, at + len(line)}}
			if algorithm != "" && e.Path != "" {
				digest, name, found := strings.Cut(e.Path, "  ")
				var err error
				if e.Digest, err = hex.DecodeString(digest); err != nil || !found {
					return fmt.Errorf("line %d is not a hash and a path", len(r.Entries)+1)
				}
				e.Path = name
				e.Algorithm = algorithm
				e.digest = span{at, at + len(digest)}
			}
			e.Path = strings.TrimPrefix(e.Path, "/") // dpkg's root is the folder that holds var
			r.Entries = append(r.Entries, e)
			at += len(line)
		}
		return nil
	}
}

// parseConda reads JSON that has a list of names called files, or a list of objects called paths, or both.
func parseConda(digestKey, sizeKey string) func(*Record) error {
	digestField := regexp.MustCompile(`"` + digestKey + `"\s*:\s*"([0-9a-fA-F]+)"`)
	sizeField := regexp.MustCompile(`"` + sizeKey + `"\s*:\s*(\d+)`)
	return func(r *Record) error {
		var document struct {
			Files, Paths json.RawMessage
			PathsData    struct{ Paths json.RawMessage } `json:"paths_data"`
		}
		if err := json.Unmarshal(r.text, &document); err != nil {
			return err
		}
		for _, list := range [][]byte{document.Files, document.Paths, document.PathsData.Paths} {
			for _, whole := range r.elements(list) {
				e := Entry{Size: -1, whole: whole, inList: true}
				var object struct {
					Path *string `json:"_path"`
				}
				object.Path = &e.Path
				raw := r.text[whole.start:whole.end]
				if json.Unmarshal(raw, &object) != nil && json.Unmarshal(raw, &e.Path) != nil {
					return fmt.Errorf("%s names no file", raw)
				}
				if at := digestField.FindSubmatchIndex(raw); at != nil {
					e.Algorithm = "sha256"
					e.Digest, _ = hex.AppendDecode(nil, raw[at[2]:at[3]]) // a malformed one matches no file
					e.digest = span{whole.start + at[2], whole.start + at[3]}
				}
				if at := sizeField.FindSubmatchIndex(raw); at != nil && sizeKey != "" {
					e.Size, _ = strconv.ParseInt(string(raw[at[2]:at[3]]), 10, 64) // likewise
					e.size = span{whole.start + at[2], whole.start + at[3]}
				}
				r.Entries = append(r.Entries, e)
			}
		}
		return nil
	}
}

// elements finds those of a JSON list that is part of the record.
func (r *Record) elements(list []byte) (spans []span) {
	var elements []json.RawMessage
	json.Unmarshal(list, &elements) // what is no list has none
	at := bytes.Index(r.text, list) + 1
	for _, element := range elements {
		start := at + bytes.Index(r.text[at:], element)
		at = start + len(element)
		spans = append(spans, span{start, at})
	}
	return spans
}
