package wheel

import (
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/cuthin/cuthin/internal/pack/zip"
)

// With the name style, the versions of blur-gpu hold the code. The plain wheel
// keeps the name blur, and its extra sm90 requires the version for that GPU.
//
// It shares no file with them, or uninstalling one would break the other. Yet
// importing blur without them should say what to install. So it holds a stand-in,
// blur.py, which Python passes over when there is a package blur or an extension
// module of that name. Only where they have a blur.py of their own does the
// stand-in lie in another folder, which a .pth file puts later on the search path.

const anyPlatform = "any"

// Plain returns the name of the plain wheel of n's project and version.
func (n Name) Plain() Name {
	return Name{Project: n.Project, Version: n.Version, Python: "py3", ABI: "none", Platform: anyPlatform}
}

// Plain returns the plain wheel for fats, which are the wheels of one release.
// It has an extra for each mark. standIn is the module that takes the place of each of theirs.
func Plain(fats []*Wheel, marks []string, standIn []byte) (*Wheel, error) {
	first := fats[0]
	w := &Wheel{Name: first.Origin(StyleName).Plain(), made: zip.TimeOf(time.Time{})}
	w.distInfo = w.Name.stem() + ".dist-info"
	w.metadata = plainMetadata(fats, marks)

	content := deflateBytes(standIn)
	lastResort := strings.ReplaceAll(w.Name.Project, "-", "_") + "-stand-ins"
	modules, usesLastResort := importable(fats...), false
	for _, module := range slices.Sorted(maps.Keys(modules)) {
		file := module + ".py"
		if modules[module].isSingleSource {
			file, usesLastResort = lastResort+"/"+file, true
		}
		w.Files = append(w.Files, zip.NewEntry(file, content, false, w.made))
	}
	if usesLastResort {
		w.Files = append(w.Files, zip.NewEntry(lastResort+".pth", deflateBytes([]byte(lastResort+"\n")), false, w.made))
	}
	licenses := first.metadata.all("License-File")
	for _, f := range first.Files {
		name, inside := strings.CutPrefix(f.Name, first.distInfo+"/")
		isLicense := strings.HasPrefix(name, "licenses/") || slices.ContainsFunc(licenses, func(l string) bool { return path.Base(l) == name })
		if inside && isLicense && !f.IsDir() {
			w.Files = append(w.Files, zip.NewEntry(w.distInfo+"/"+name, f.Content, false, w.made))
		}
	}
	return w, w.finish()
}

var (
	asksForExtra  = regexp.MustCompile(`(?s);.*\bextra\b`)
	asksOfVariant = regexp.MustCompile(`(?s);.*\bvariant_`)
)

// plainMetadata describes the project as the first wheel does. Of the requirements
// it keeps those of the extras: the rest come with the wheel that holds the code.
func plainMetadata(fats []*Wheel, marks []string) headers {
	first := fats[0]
	// Installers may refuse two projects that declare the same name to import.
	dropped := []string{"Requires-Dist", "Provides-Extra", "Import-Name", "Import-Namespace"}
	var fields []field
	add := func(key, value string) {
		if !slices.Contains(fields, field{key, value}) {
			fields = append(fields, field{key, value})
		}
	}
	for _, fat := range fats {
		if fat.metadata.get("Requires-Python") != first.metadata.get("Requires-Python") {
			dropped = append(dropped, "Requires-Python")
		}
		for _, extra := range fat.metadata.all("Provides-Extra") {
			add("Provides-Extra", extra)
		}
		for _, requirement := range fat.metadata.all("Requires-Dist") {
			if asksForExtra.MatchString(requirement) && !asksOfVariant.MatchString(requirement) {
				add("Requires-Dist", requirement)
			}
		}
	}
	for _, mark := range marks {
		add("Provides-Extra", first.Extra(mark))
		add("Requires-Dist", onlyWith(first.Extra(mark), first.NameFor(StyleName, mark).requirement()))
	}
	metadata := first.metadata.replaced(dropped, fields)
	if origin := first.Origin(StyleName); origin != first.Name {
		project := metadata.get("Name")
		metadata = metadata.set("Name", project[:len(project)-len(gpuSuffix)]).set("Version", origin.Version)
	}
	const firstWithExtras = "2.1"
	if slices.Compare(dotted(metadata.get("Metadata-Version")), dotted(firstWithExtras)) < 0 {
		metadata = metadata.set("Metadata-Version", firstWithExtras)
	}
	return metadata
}
