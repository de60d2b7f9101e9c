package link

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/build/object"
	"github.com/cuthin/cuthin/internal/build/steps"
	"github.com/cuthin/cuthin/internal/safefile"
)

// checkObjectsStep returns the step that judges prebuilt objects before the
// device link. nvlink passes over what it cannot use without a word.
func (u *unit) checkObjectsStep(d *deviceLink) steps.Step {
	paths, stamp := d.checked, u.dir+"/objects"+d.name+".checked"
	return steps.Step{
		Label: "check the objects of " + u.Name, Inputs: paths, Outputs: []string{stamp},
		Key: fmt.Sprint(d.required, u.LTO),
		Func: func(context.Context) error {
			objects, err := u.readObjects(paths)
			for i := 0; err == nil && i < len(objects); i++ {
				err = u.checkObject(objects[i], d.required)
			}
			if err != nil {
				return err
			}
			return safefile.WriteFile(u.resolve(stamp), nil, 0o644)
		},
	}
}

func (u *unit) checkObject(o object.Object, required fatbin.List) error {
	if o.COFF != u.tools.windows {
		return fmt.Errorf("%s was not built for %s; list each system's objects under [library.linux] and [library.windows]", o.Name, u.tools.target())
	}
	if slices.ContainsFunc(o.Symbols, func(s object.Symbol) bool { return strings.HasPrefix(s.Name, "__cudaRegisterLinkedBinary") }) {
		return fmt.Errorf("%s is the result of a device link, and a module can be device-linked only once; "+
			"give only the objects from nvcc -dc (in CMake, turn CUDA_RESOLVE_DEVICE_SYMBOLS off)", o.Name)
	}
	for _, c := range o.Fatbins {
		for _, target := range required {
			if len(c.Entries) == 0 || slices.ContainsFunc(c.Entries, func(e fatbin.Entry) bool { return u.usable(e, target) }) {
				continue
			}
			var has []string
			for _, e := range c.Entries {
				has = append(has, e.String())
			}
			remedy := "rebuild it for that, change arch, or put it in a [[library.group]] with an arch of its own"
			if !u.LTO && slices.ContainsFunc(c.Entries, func(e fatbin.Entry) bool { return e.Kind == fatbin.LTO }) {
				remedy = "set lto = true, " + remedy
			}
			return fmt.Errorf("%s has no device code for %v (it has %s), so its kernels would be missing there; %s",
				o.Name, target, strings.Join(has, ", "), remedy)
		}
	}
	return nil
}

// usable reports whether an entry can supply a target. A target that asks for
// PTX is meant for later GPUs too, which only PTX reaches.
func (u *unit) usable(e fatbin.Entry, target fatbin.Target) bool {
	return e.RunsOn(target.Arch.GPU()) && (e.Kind == fatbin.PTX || !target.PTX && (e.Kind != fatbin.LTO || u.LTO))
}
