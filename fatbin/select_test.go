package fatbin

import (
	"strings"
	"testing"
)

// entriesNamed makes entries from names such as sm_90a, compute_80, lto_80 and index.
func entriesNamed(t *testing.T, names string) (entries []Entry) {
	for name := range strings.FieldsSeq(names) {
		prefix, arch, _ := strings.Cut(name, "_")
		e := Entry{Kind: map[string]Kind{"sm": Cubin, "compute": PTX, "lto": LTO, "kind-0x20": kindIndex, "kind-0x10": 0x10, "tileir": TileIR}[prefix]}
		if err := e.Arch.UnmarshalText([]byte(arch)); err != nil {
			t.Fatal(err)
		}
		entries = append(entries, e)
	}
	return entries
}

func TestNeeds(t *testing.T) {
	for _, c := range []struct{ why, has, list, want string }{
		{"a cubin beats PTX", "compute_80 sm_80", "86", "sm_80"},
		{"the nearest cubin wins", "sm_80 sm_86 sm_89 sm_90", "86", "sm_86"},
		{"a cubin stays in its major", "sm_80 compute_70 compute_80 compute_100", "90", "compute_80"},
		{"no cubin runs on an older minor", "sm_86 compute_86", "80", ""},
		{"ties stay, in order", "sm_90a compute_90 sm_90 sm_90", "90", "sm_90a sm_90 sm_90"},
		{"a code runs on one GPU", "sm_100a compute_100a", "103", ""},
		{"f code runs on its family", "sm_80 sm_86 sm_100f", "103", "sm_100f"},
		{"f code stays in its family", "sm_100f compute_100f", "120", ""},
		{"f code may beat a nearer plain cubin", "sm_100 sm_100f sm_103", "103", "sm_100f sm_103"},
		{"the nearest f code wins", "sm_100f sm_103f", "103", "sm_103f"},
		{"a Tegra cubin may not load on a desktop part", "sm_80 sm_86 sm_87 compute_80", "89", "sm_86 sm_87"},
		{"a desktop cubin may not load on Tegra", "sm_80 sm_86 compute_70 compute_80", "87", "sm_80 sm_86 compute_80"},
		{"a device link prefers newer PTX", "sm_80 compute_75 compute_86 compute_90", "89", "sm_80 compute_86"},
		{"and newer family PTX", "sm_100f compute_100f compute_103f", "103", "sm_100f compute_103f"},
		{"sm_101 is not of its neighbours' family", "sm_101 compute_101f compute_90", "103", "compute_90"},
		{"nor they of its", "sm_100 compute_100f compute_90", "101", "compute_90"},
		{"sm_107 is of that family", "sm_100f sm_107 sm_110", "107", "sm_100f sm_107"},
		{"all drops nothing, known or not", "sm_20 sm_80 compute_80 sm_107 sm_130", "all", "sm_20 sm_80 compute_80 sm_107 sm_130"},
		{"Tegra's own cubin is enough", "sm_80 sm_87 compute_80", "87", "sm_87"},
		{"Thor has two names", "sm_100 sm_101 compute_90", "110", "sm_101 compute_90"},
		{"each GPU gets its own", "sm_75 sm_80 sm_90 compute_90", "75 120", "sm_75 compute_90"},
		{"PTX is kept by name", "sm_61 compute_61 compute_52", "compute_61", "sm_61 compute_61"},
		{"+PTX does the same", "sm_86 compute_86", "8.6+PTX", "sm_86 compute_86"},
		{"LTO IR stays if it fits", "lto_80 lto_100 sm_90", "90", "lto_80 sm_90"},
		{"unknown kinds stay", "kind-0x10_120 sm_80 sm_90", "90", "kind-0x10_120 sm_90"},
		{"Tile IR stays unless it is too new", "tileir_80 tileir_90a tileir_120 sm_100", "100", "tileir_80 tileir_90a sm_100"},
		{"an index keeps its fatbin whole", "kind-0x20_90 sm_80 sm_90", "90", "kind-0x20_90 sm_80 sm_90"},
	} {
		list, err := Parser{}.Parse(c.list)
		if err != nil {
			t.Fatal(err)
		}
		entries := entriesNamed(t, c.has)
		var got []string
		for _, i := range list.Needs(entries) {
			got = append(got, entries[i].String())
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s: of %s, %v needs %q; want %q", c.why, c.has, list, got, c.want)
		}
	}
}

func TestNeedsToLink(t *testing.T) {
	for _, c := range []struct{ has, list, want string }{
		{"compute_80 compute_90 compute_90a sm_90a", "90", "compute_90 sm_90a"},
		{"sm_80 compute_80 sm_90a", "90", "compute_80 sm_90a"},
		{"compute_90 sm_90 sm_90a", "90", "sm_90 sm_90a"},
		{"compute_90 sm_100 sm_103a", "103", "sm_100 sm_103a"},
		{"sm_120f sm_121a", "121", "sm_120f sm_121a"},
		{"compute_61 compute_70 compute_72", "90", "compute_70 compute_72"},
		{"compute_75 compute_80 compute_88", "89", "compute_80 compute_88"},
		{"compute_90 compute_100 compute_101 compute_107", "120", "compute_100 compute_101 compute_107"},
		{"compute_90 sm_100f", "100", "sm_100f"},
	} {
		list, err := Parser{}.Parse(c.list)
		if err != nil {
			t.Fatal(err)
		}
		entries := entriesNamed(t, c.has)
		var got []string
		for _, i := range list.NeedsToLink(entries) {
			got = append(got, entries[i].String())
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("of %s, a linker for %v needs %q; want %q", c.has, list, got, c.want)
		}
	}
}
