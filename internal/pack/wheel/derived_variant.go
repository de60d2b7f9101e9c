package wheel

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
)

// The one feature that splitting sets.
const gpuNamespace, gpuFeature = "nvidia", "sm_arch"

// judgeVariant lets variant.json name the wheel's GPU, and requires all else in it to be as in the original.
func (d *Derived) judgeVariant() error {
	if d.to.variants == nil {
		return nil
	}
	after, err := d.to.readInfo(variantFile)
	before, _ := d.from.readInfo(variantFile) // most originals have none
	if err != nil || bytes.Equal(before, after) && d.from.Name.Label == d.to.Name.Label {
		return err
	}
	if err := d.judgeVariantText(after); err != nil {
		return fmt.Errorf("%s/%s: %w", d.to.distInfo, variantFile, err)
	}
	return nil
}

func (d *Derived) judgeVariantText(text []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(new(variants)); err != nil {
		return err
	}
	was, is := new(variants), d.to.variants
	if d.from.variants != nil {
		was = d.from.variants
	}
	priorities := was.Priorities
	if !slices.Contains(priorities.Namespace, gpuNamespace) {
		priorities.Namespace = append(slices.Clip(priorities.Namespace), gpuNamespace)
	}
	values := d.newValues()
	switch {
	case !reflect.DeepEqual(priorities, is.Priorities):
		return errors.New("its priorities changed")
	case was.Schema != "" && was.Schema != is.Schema:
		return errors.New("its schema changed")
	case !sameProviders(was, is):
		return errors.New("its providers changed, by more than NVIDIA's")
	case len(is.Variants) != 1:
		return errors.New("it defines other labels than its own")
	case !reflect.DeepEqual(otherFeatures(was.Variants[d.from.Name.Label]), otherFeatures(is.Variants[d.to.Name.Label])):
		return errors.New("its properties changed, by more than the GPU")
	case len(values) == 0 || d.mark != "" && !slices.Contains(values, strings.TrimPrefix(d.mark, "sm")+"_real"):
		return fmt.Errorf("it declares the GPUs %q, and not the one in the wheel's name", values)
	}
	return nil
}

// sameProviders allows only NVIDIA's provider to be new. Any other would choose by something else than the GPU.
func sameProviders(was, is *variants) bool {
	want := map[string]provider{}
	if is.namesProviders() {
		want[gpuNamespace] = knownProviders[gpuNamespace]
	}
	maps.Copy(want, was.Providers)
	return maps.EqualFunc(want, is.Providers, func(a, b provider) bool { return reflect.DeepEqual(a, b) })
}

// otherFeatures returns the values of all features but the GPU's.
func otherFeatures(p properties) map[[2]string][]string {
	others := map[[2]string][]string{}
	for namespace, features := range p {
		for feature, values := range features {
			others[[2]string{namespace, feature}] = values
		}
	}
	maps.DeleteFunc(others, func(key [2]string, _ []string) bool { return key == [2]string{gpuNamespace, gpuFeature} })
	return others
}

// newValues returns the GPUs that the new wheel declares, unless it has kept its name.
func (d *Derived) newValues() []string {
	if d.to.variants == nil || d.mark == "" && reflect.DeepEqual(d.from.variants, d.to.variants) {
		return nil
	}
	return slices.Clone(d.to.variants.Variants[d.to.Name.Label][gpuNamespace][gpuFeature])
}
