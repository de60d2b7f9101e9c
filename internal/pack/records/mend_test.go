package records

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"testing"
)

func sumsOf(text string) Sums {
	sums, _ := SumsOf(strings.NewReader(text), "md5", "sha256", "sha512") // memory can be read
	return sums
}

// A sample is one way to write a record. Its entries start from the top.
type sample struct {
	name                  string
	start, separator, end string
	entry                 func(path string, file Sums) string
	hasNoSums             bool
}

func pipRow(algorithm, ending string) func(string, Sums) string {
	return func(path string, file Sums) string {
		if strings.ContainsAny(path, `,"`) {
			path = `"` + strings.ReplaceAll(path, `"`, `""`) + `"`
		}
		return fmt.Sprintf("%s,%s,%d%s", path, Spell(algorithm, file.Digests[algorithm]), file.Size, ending)
	}
}

func md5Line(path string, file Sums) string {
	return fmt.Sprintf("%x  %s\n", file.Digests["md5"], path)
}

var samples = []sample{
	{name: "a-1.dist-info/RECORD", entry: pipRow("sha256", "\n"), end: "a-1.dist-info/RECORD,,"},
	{name: "a-1.dist-info/RECORD", entry: pipRow("sha512", "\r\n")},
	{name: "var/lib/dpkg/info/a:amd64.md5sums", entry: md5Line},
	{name: "var/lib/dpkg/status.d/a.md5sums", entry: md5Line},
	{
		name: "var/lib/dpkg/info/a.list", start: "/.\n", hasNoSums: true,
		entry: func(path string, _ Sums) string { return "/" + path + "\n" },
	},
	{name: "info/files", hasNoSums: true, entry: func(path string, _ Sums) string { return path + "\r\n" }},
	{
		name: "conda-meta/a.json", start: `{"files":[`, separator: ",", end: `],"name":"a"}`, hasNoSums: true,
		entry: func(path string, _ Sums) string { return fmt.Sprintf("%q", path) },
	},
	{
		name: "conda-meta/a.json", start: `{"paths_data": {"paths": [`, separator: ", ", end: `]}}`,
		entry: func(path string, file Sums) string {
			const entry = `{"_path": %q, "sha256": "00", "sha256_in_prefix": "%x", "size_in_bytes": 1}`
			return fmt.Sprintf(entry, path, file.Digests["sha256"])
		},
	},
	{
		name: "info/paths.json", start: "{\r\n \"paths\": [\r\n  ", separator: ",\r\n  ", end: "\r\n ]\r\n}",
		entry: func(path string, file Sums) string {
			return fmt.Sprintf(`{"size_in_bytes": %d, "_path": %q, "sha256": "%x"}`, file.Size, path, file.Digests["sha256"])
		},
	},
}

// The second has, as its name, the size of the old file.
var listed = []string{"lib/a.so", "3", `lib/é, "b".so`, "lib/a.so.1"}

// text returns the record of some files. It leaves out those that are not given.
func (s sample) text(files map[string]Sums) string {
	var entries []string
	for _, name := range listed {
		if file, ok := files[name]; ok {
			entries = append(entries, s.entry(name, file))
		}
	}
	if entries == nil {
		return strings.TrimRight(s.start, " \r\n") + s.end
	}
	return s.start + strings.Join(entries, s.separator) + s.end
}

// Each file stays, changes, goes, or changes after it was tampered with. That gives
// every way to take elements out of a list: the first, the last, neighbours and all.
func TestEveryMixOfChanges(t *testing.T) {
	const stays, changes, goes, tampered, fates = 0, 1, 2, 3, 4
	old, fresh, other := sumsOf("old"), sumsOf("something new"), sumsOf("bad")
	for _, s := range samples {
		for mix := range fates * fates * fates * fates {
			before, after := map[string]Sums{}, map[string]Sums{}
			found := map[string]*Change{}
			var wantWrong []string
			for i, name := range listed {
				before[name] = old
				switch mix >> (2 * i) % fates {
				case stays:
					after[name] = old
				case changes:
					found[name] = &Change{Was: []Sums{old}, Now: fresh}
					after[name] = fresh
				case goes:
					found[name] = &Change{Removed: true}
				case tampered:
					found[name] = &Change{Was: []Sums{other}, Now: fresh}
					after[name] = old
					if !s.hasNoSums {
						wantWrong = append(wantWrong, name)
					}
				}
			}
			record, err := Parse(s.name, []byte(s.text(before)))
			if err != nil {
				t.Fatal(err)
			}
			text, wrong, err := record.Mend(func(name string) *Change { return found[path.Clean(name)] })
			if text == nil {
				text = record.text
			}
			want := s.text(after)
			if len(after) == 0 && s.separator == "" {
				want = s.start + s.end
			}
			if err != nil || string(text) != want || !slices.Equal(wrong, wantWrong) {
				t.Fatalf("%s: got %q, wrong about %q, %v\nwant %q, wrong about %q", s.name, text, wrong, err, want, wantWrong)
			}
		}
	}
}

func TestMendAsksForAHashThatWasNotTaken(t *testing.T) {
	record, err := Parse("a-1.dist-info/RECORD", []byte("a.so,sha384=AAAA,3\n"))
	if err != nil {
		t.Fatal(err)
	}
	_, _, err = record.Mend(func(string) *Change { return &Change{Now: sumsOf("new")} })
	if need, ok := err.(*NeedError); !ok || need.Algorithm != "sha384" {
		t.Errorf("got error %v", err)
	}
}

// Whatever parses is mended to a record that parses, with the same files but those that went, and true of them.
func FuzzMend(f *testing.F) {
	old, fresh := sumsOf("old"), sumsOf("something new")
	files := map[string]Sums{}
	for _, name := range listed {
		files[name] = old
	}
	for i, s := range samples {
		f.Add(uint8(i), s.text(files), uint8(i+1))
	}
	f.Fuzz(func(t *testing.T, kind uint8, text string, removals uint8) {
		name := samples[int(kind)%len(samples)].name
		record, err := Parse(name, []byte(text))
		if err != nil {
			return
		}
		goes := func(path string) bool { return removals>>(len(path)%8)&1 != 0 }
		mended, _, err := record.Mend(func(path string) *Change { return &Change{Was: []Sums{old}, Now: fresh, Removed: goes(path)} })
		if err != nil || mended == nil {
			return
		}
		again, err := Parse(name, mended)
		if err != nil {
			t.Fatalf("%q became %q: %v", text, mended, err)
		}
		kept := slices.DeleteFunc(record.Entries, func(e Entry) bool { return goes(record.Locate(e)) })
		follows := func(was, is Entry) bool { return was.Path == is.Path && (!was.Describes(old) || is.Describes(fresh)) }
		if !slices.EqualFunc(kept, again.Entries, follows) {
			t.Fatalf("%q became %q", text, mended)
		}
	})
}
