package link

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/build/steps"
)

// A deviceLink joins the relocatable code that was built for one list of
// architectures. nvlink leaves an input that lacks one out of that link, and the
// host's table of modules comes from one architecture's link alone. So inputs
// with different lists are never linked together.
type deviceLink struct {
	arch, required fatbin.List
	number         int      // tells apart the links of one list, where groups' copies of a function differ
	name           string   // of its files
	inputs         []string // objects and archives
	checked        []string // the prebuilt ones that must serve every architecture
}

// addDeviceLinks plans the library's device links, and returns their objects:
// none for a library that cannot hold relocatable device code.
func (u *unit) addDeviceLinks(parts []*part) (objects []string) {
	links := []*deviceLink{{arch: parts[0].arch, required: parts[0].required}}
	for _, p := range parts {
		for _, file := range slices.Concat(p.device, p.Objects) {
			number := u.separation.Links[file]
			i := slices.IndexFunc(links, func(d *deviceLink) bool { return slices.Equal(d.arch, p.arch) && d.number == number })
			if i < 0 {
				i, links = len(links), append(links, &deviceLink{arch: p.arch, required: p.required, number: number})
			}
			links[i].inputs = append(links[i].inputs, file)
			if slices.Contains(p.Objects, file) {
				links[i].checked = append(links[i].checked, file)
			}
		}
	}
	u.addStaticLibs(links[0])
	for i, d := range links {
		if i > 0 {
			d.name = fmt.Sprint("-", i)
		}
		if len(d.inputs) > 0 {
			objects = append(objects, u.addDeviceLink(d))
		}
	}
	return objects
}

// addStaticLibs adds those of Libs that, like cufft_static, may have relocatable device code.
func (u *unit) addStaticLibs(d *deviceLink) {
	for _, name := range u.Libs {
		found := u.findLib(u.libFiles(name)...)
		if u.project.library(name) == nil && found != "" && path.Ext(found) != ".so" {
			d.inputs = append(d.inputs, found)
			if cudaLibraryOf(name) == "" && !strings.HasPrefix(name, "npp") {
				d.checked = append(d.checked, found) // NVIDIA's have modules for one architecture only, by design
			}
		}
	}
}

func (u *unit) addDeviceLink(d *deviceLink) (object string) {
	object = u.dir + "/device-link" + d.name + u.objectExt()
	step := steps.Step{
		Label: "device-link " + u.Name, Inputs: slices.Concat(d.inputs, u.compared), Outputs: []string{object}, Key: u.identity,
		Args: append(u.nvccArgs(d.arch, false), "-dlink"), Explain: u.explainDeviceLink, Check: checkDeviceLink,
		Advise: u.adviseOnLosses("the device link of "+u.Name, true), Discover: u.discoverLibraries(u.DeviceLinkFlags, ""),
	}
	if d.name != "" {
		step.Label += fmt.Sprintf(" for %v", d.arch)
	}
	if d.number != 0 {
		step.Label += fmt.Sprintf(" (%d)", d.number)
	}
	// A link for PTX adds the device runtime even if nothing needs it. An LTO link fails without it.
	lto := u.LTO && !isAllPTX(d.arch)
	needsMore := func(file string) bool { return !u.separation.SelfContained[file] }
	if !lto && (d.number != 0 || !slices.ContainsFunc(d.inputs, needsMore)) {
		step.Args = append(step.Args, "--cudadevrt=none")
	}
	if len(d.checked) > 0 {
		check := u.checkObjectsStep(d)
		u.add(check)
		step.Inputs = append(step.Inputs, check.Outputs...)
	}
	if lto {
		step.Args = append(step.Args, "-dlto")
	}
	if u.project.Debug {
		step.Args = slices.Concat(step.Args, u.hostDebugArgs(), []string{"-G"})
	}
	inputs := d.inputs
	if u.tools.windows {
		// A Windows command line holds 32,767 characters at most.
		options := u.dir + "/device-link" + d.name + ".rsp"
		listed, others := splitForOptionsFile(inputs)
		u.add(steps.Write(u.project.Dir, options, quotedLines(listed)))
		step.Inputs = append(step.Inputs, options)
		inputs = append(others, "--options-file", options)
	}
	step.Args = slices.Concat(step.Args, u.outsideCUDAFlags(u.Library), u.DeviceLinkFlags, inputs, []string{"-o", object})
	u.add(step)
	return object
}

// libFiles returns the files that a name in Libs may mean, in the linker's order.
func (u *unit) libFiles(name string) []string {
	if u.tools.windows {
		return []string{name + ".lib"}
	}
	return []string{"lib" + name + ".so", "lib" + name + ".a"}
}

func quotedLines(words []string) []byte {
	var b []byte
	for _, w := range words {
		b = fmt.Appendf(b, "\"%s\"\n", w)
	}
	return b
}
