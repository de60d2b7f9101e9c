package wheel

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/cuthin/cuthin/internal/testkit"
)

const (
	sampleVariantName = "My.Pkg-1.0-py3-none-linux_x86_64-v3.whl"
	sampleVariants    = `{"$schema": "` + variantSchema + `", "default-priorities": {"namespace": ["x86_64"]},
		"variants": {"v3": {"x86_64": {"level": ["v3"]}}}}`
)

func variantSample() []member {
	return sample(member{path: sampleInfo + variantFile, text: sampleVariants})
}

func TestMarkedNames(t *testing.T) {
	const tags = "-py3-none-any"
	for _, c := range []struct {
		style    Style
		from, to string
	}{
		{StyleLocal, "a-1.0" + tags, "a-1.0+sm90" + tags},
		{StyleLocal, "a-1.0+cu130-2" + tags, "a-1.0+cu130.sm90-2" + tags},
		{StyleLocal, "a-1.0+asm90" + tags, "a-1.0+asm90.sm90" + tags},
		{StyleVariant, "a-1.0" + tags, "a-1.0" + tags + "-sm90"},
		{StyleVariant, "a-1.0" + tags + "-null", "a-1.0" + tags + "-sm90"},
		{StyleVariant, "a-1.0" + tags + "-mkl", "a-1.0" + tags + "-mkl_sm90"},
	} {
		name, err := ParseName(c.from + ".whl")
		once := name.Marked(c.style, "sm90")
		if twice := once.Marked(c.style, "sm90"); err != nil || once.String() != c.to+".whl" || twice != once {
			t.Errorf("%s in style %s: got %s, then %s, %v; want %s", c.from, c.style, once, twice, err, c.to)
		}
	}
}

func TestTheNameStyleNumbersTheRelease(t *testing.T) {
	for from, want := range map[string]string{
		"a-2":                   "a_gpu-2.90",
		"a-2.0rc1":              "a_gpu-2.0.90rc1",
		"a-1!2.0.post3.dev4":    "a_gpu-1!2.0.90.post3.dev4",
		"A.b-1.0+cu13.0":        "a_b_gpu-1.0.90+cu13.0",
		"onnxruntime_gpu-1.2.3": "onnxruntime_gpu_gpu-1.2.3.90",
	} {
		project, version, _ := strings.Cut(from, "-")
		fat, err := Pack(Project{Name: project, Version: version}, AnyPython("any"), nil)
		if err != nil {
			t.Fatal(err)
		}
		once := marked(t, fat, StyleName, "sm90")
		throughFat := marked(t, marked(t, fat, StyleName, FatMark), StyleName, "sm90")
		if once.Name.stem() != want || once.Origin(StyleName) != fat.Name || throughFat.metadata != once.metadata {
			t.Errorf("%s became %s, of %s; through the fat wheel:\n%s", from, once.Name, once.Origin(StyleName), throughFat.metadata)
		}
	}
}

func TestEveryPlaceAgreesOnTheName(t *testing.T) {
	for _, c := range []struct {
		style          Style
		stem, metadata string
	}{
		{StyleLocal, "my_pkg-1.0+x1", strings.Replace(sampleMeta, "n: 1.0", "n: 1.0+x1", 1)},
		{StyleName, "my_pkg_gpu-1.0.1", strings.NewReplacer("My.Pkg", "My.Pkg-gpu", "1.0", "1.0.1", "<4\n", "<4\nRequires-Dist: my-pkg==1.0\n").Replace(sampleMeta)},
		{StyleVariant, "my_pkg-1.0", sampleMeta},
	} {
		w := marked(t, open(t, sampleName, sample()), c.style, "x1")
		data := written(t, w)
		want := []string{
			"pkg/", "pkg/__init__.py", "pkg/ré, \"sumé\".txt", "pkg/_vendor/six-1.0.dist-info/METADATA",
			c.stem + ".data/scripts/tool", c.stem + ".dist-info/METADATA", c.stem + ".dist-info/WHEEL",
		}
		if c.style == StyleVariant {
			want = append(want, c.stem+".dist-info/variant.json")
		}
		var got []string
		for _, f := range unzipped(t, data).File {
			got = append(got, f.Name)
		}
		if diff := cmp.Diff(append(want, c.stem+".dist-info/RECORD"), got); diff != "" {
			t.Errorf("%s: members (-want +got):\n%s", c.style, diff)
		}
		if got := textOf(t, data, c.stem+".dist-info/METADATA"); got != c.metadata || !strings.HasPrefix(w.Name.String(), c.stem+"-py3") {
			t.Errorf("%s has METADATA %q", w.Name, got)
		}
	}
}

func TestRequirementsFollowTheName(t *testing.T) {
	from := Name{Project: "a-b", Version: "1.0+cu130", Label: "mkl"}
	for _, c := range []struct {
		style    Style
		from, to string
	}{
		{StyleName, "A_b[png] ; extra == 'all'", "A_b[png] ; extra == 'all'"},
		{StyleName, "a-b-core==1.0+cu130", "a-b-core==1.0+cu130"},
		{StyleLocal, "a.b[png] (== 1.0+cu130); extra == 'all'", "a.b[png] (== 1.0+cu130.x1); extra == 'all'"},
		{StyleLocal, "a.b[png]==1.0", "a.b[png]==1.0"},
		{StyleVariant, `mkl; variant_label == "mkl"`, `mkl; variant_label == "mkl_x1"`},
		{StyleVariant, `blas; variant_label != 'null'`, `blas; variant_label != 'null'`},
	} {
		before := headers("Name: a.b\r\nLicense: one\r\n Version: 2\r\nversion:1.0+cu130\r\nRequires-Dist: " + c.from + "\r\n\r\nVersion: 3")
		to := from.Marked(c.style, "x1")
		after := before.renamed(from, to)
		if got := after.get("Requires-Dist"); got != c.to {
			t.Errorf("%s: %q became %q, want %q", c.style, c.from, got, c.to)
		}
		if !strings.Contains(string(after), "one\r\n Version: 2\r\nversion:"+to.Version+"\r\n") || !strings.HasSuffix(string(after), "\r\n\r\nVersion: 3") {
			t.Errorf("%s: other text changed: %q", c.style, after)
		}
	}
}

// validVariants checks a file against the PEP's schema, and returns its namespaces and labels as compact JSON.
func validVariants(t *testing.T, text string) string {
	t.Helper()
	schema, err := jsonschema.NewCompiler().Compile(testkit.Path(t, "testdata", "wheel", "pep825-variant-schema-0.1.1.json"))
	if err != nil {
		t.Fatal(err)
	}
	var value map[string]any
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatal(err)
	}
	if err := schema.Validate(value); err != nil || value["$schema"] != schema.ID {
		t.Errorf("%s does not follow %s: %v", text, schema.ID, err)
	}
	compact, _ := json.Marshal([]any{value["default-priorities"], value["variants"]})
	return string(compact)
}

func TestVariantMetadata(t *testing.T) {
	plain, variant := open(t, sampleName, sample()), open(t, sampleVariantName, variantSample())
	chipped := marked(t, variant, StyleVariant, "x0")
	for _, c := range []struct {
		got  *Wheel
		want string
	}{
		{marked(t, plain, StyleVariant, "x1"), `[{"namespace":["acme"]},{"x1":{"acme":{"chip":["x1_real"]}}}]`},
		{marked(t, variant, StyleVariant, "x1"), `[{"namespace":["x86_64","acme"]},{"v3_x1":{"acme":{"chip":["x1_real"]},"x86_64":{"level":["v3"]}}}]`},
		{marked(t, variant, StyleLocal, "x1"), `[{"namespace":["x86_64"]},{"v3":{"x86_64":{"level":["v3"]}}}]`},
		// A value that the input states is no longer true, whatever the style.
		{marked(t, chipped, StyleName, "x1"), `[{"namespace":["x86_64","acme"]},{"v3_x0":{"acme":{"chip":["x1_real"]},"x86_64":{"level":["v3"]}}}]`},
	} {
		if got := validVariants(t, textOf(t, written(t, c.got), c.got.distInfo+"/"+variantFile)); got != c.want {
			t.Errorf("%s: got %s, want %s", c.got.Name, got, c.want)
		}
	}
	if !bytes.Contains(chipped.variants.bytes(), []byte("x0_real")) {
		t.Error("marking a wheel changed it")
	}
}
