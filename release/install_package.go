package release

import (
	"bytes"
	"embed"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"text/template"

	"github.com/cuthin/cuthin/internal/build/manifest"
)

//go:embed install/*.tmpl
var packageTemplates embed.FS

// A packageDescription is what CMake and pkg-config are told of a library. Its
// names have passed the library's check, so none needs quoting.
type packageDescription struct {
	Name    string
	Target  string // as CMake names it
	Version string
	Numbers string // the version's leading numbers, which are all that CMake compares
	Major   string
	File    string // from the prefix
	// ImportLibrary is set on Windows, and Soname elsewhere.
	ImportLibrary, Soname string
	Headers               bool
	Siblings              []string // the project's libraries that it needs
	SiblingTargets        []string
	Members               []string // the other libraries that find_package brings under this name
	CUDATargets           []string // the toolkit's shared libraries that it needs, as CMake names them
}

var (
	plainVersion   = regexp.MustCompile(`^\d[\w.+~-]*$`)
	versionNumbers = regexp.MustCompile(`^\d+(\.\d+){0,3}`)
)

// packageFiles returns a library's CMake package and its pkg-config file.
func (p *project) packageFiles(l manifest.Library, binaries []installedFile, headers bool) ([]installedFile, error) {
	d := packageDescription{Name: l.Name, Target: l.CMakeTarget(), Version: p.versionOf(l), File: binaries[0].name, Headers: headers}
	d.Numbers = versionNumbers.FindString(d.Version)
	d.Major, _, _ = strings.Cut(d.Numbers, ".")
	if p.target == "windows" {
		d.ImportLibrary = binaries[1].name
	} else {
		d.Soname = path.Base(d.File)
	}
	if l.SharedCudart {
		d.CUDATargets = append(d.CUDATargets, "CUDA::cudart")
	}
	for _, name := range l.Libs {
		switch {
		case p.isInstallable(name):
			d.Siblings = append(d.Siblings, name)
			sibling := slices.IndexFunc(p.Libraries, func(s manifest.Library) bool { return s.Name == name })
			d.SiblingTargets = append(d.SiblingTargets, p.Libraries[sibling].CMakeTarget())
		case nvidiaProjects[strings.ToLower(name)] != "" || strings.HasPrefix(name, "npp") && !strings.HasSuffix(name, "_static"):
			d.CUDATargets = append(d.CUDATargets, "CUDA::"+name)
		}
	}

	d.Members = slices.DeleteFunc(p.inNamespace(l.Name), func(name string) bool { return name == l.Name })

	cmake := path.Join("lib/cmake", l.Name, l.Name)
	files, err := d.render(
		packageFile{"version.cmake.tmpl", cmake + "ConfigVersion.cmake"},
		packageFile{"config.cmake.tmpl", cmake + "Config.cmake"},
		packageFile{"package.pc.tmpl", "lib/pkgconfig/" + l.Name + ".pc"})

	// A namespace is a package too, with the version of its first library, unless a library has its name.
	namespace := namespaceOf(l)
	isLibrary := func(other manifest.Library) bool {
		return p.isInstallable(other.Name) && p.samePackage(other.Name, namespace)
	}
	d.Members = p.inNamespace(namespace)
	if err != nil || d.Members[0] != l.Name || slices.ContainsFunc(p.Libraries, isLibrary) {
		return files, err
	}
	cmake = path.Join("lib/cmake", namespace, namespace)
	more, err := d.render(
		packageFile{"version.cmake.tmpl", cmake + "ConfigVersion.cmake"},
		packageFile{"namespace.cmake.tmpl", cmake + "Config.cmake"})
	return append(files, more...), err
}

// namespaceOf returns Blur for the target Blur::blur.
func namespaceOf(l manifest.Library) string {
	namespace, _, _ := strings.Cut(l.CMakeTarget(), "::")
	return namespace
}

// inNamespace returns the names of the installed libraries whose targets are in a namespace.
func (p *project) inNamespace(namespace string) (names []string) {
	for _, l := range p.Libraries {
		if p.isInstallable(l.Name) && p.samePackage(namespaceOf(l), namespace) {
			names = append(names, l.Name)
		}
	}
	return names
}

// samePackage reports whether two CMake packages would have the same files.
func (p *project) samePackage(a, b string) bool {
	return a == b || p.target == "windows" && strings.EqualFold(a, b)
}

type packageFile struct{ template, name string }

func (d packageDescription) render(wanted ...packageFile) ([]installedFile, error) {
	templates, err := template.ParseFS(packageTemplates, "install/*.tmpl")
	if err != nil {
		return nil, err
	}
	var files []installedFile
	for _, file := range wanted {
		var text bytes.Buffer
		if err := templates.ExecuteTemplate(&text, file.template, d); err != nil {
			return nil, err
		}
		files = append(files, installedFile{name: file.name, text: text.Bytes()})
	}
	return files, nil
}

func (p *project) isInstallable(name string) bool {
	for _, l := range p.Libraries {
		if l.Name == name {
			return l.PythonModule == ""
		}
	}
	return false
}

// versionOf returns the library's version, or else the wheel's. Both CMake and pkg-config need one.
func (p *project) versionOf(l manifest.Library) string {
	if l.Version != "" {
		return l.Version
	}
	if p.Wheel != nil && plainVersion.MatchString(p.Wheel.Version) {
		return p.Wheel.Version
	}
	p.notice(fmt.Sprintf(`%s has no version, so CMake and pkg-config are told 0; set one, as in version = "1.0.0"`, l.Name))
	return "0"
}
