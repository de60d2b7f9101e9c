package wheel

// This file holds all that cuthin knows of PEP 825, the format of variant wheels,
// and of PEP 850, which adds providers to it. Both are DRAFTS, and format versions
// below 1.0 are not for production: expect this file to change.
//
// A variant wheel's file name ends in a label, and variant.json in its
// .dist-info folder says what the label means:
//
//	{
//	  "$schema": ".../v0.2.0.json",
//	  "default-priorities": {"namespace": ["x86_64"]},
//	  "providers": {"x86_64": {"requires": ["provider-variant-x86-64"]}},
//	  "variants": {"v3": {"x86_64": {"level": ["v3"]}}}
//	}
//
// A provider tells an installer which values of a namespace suit the machine.
// Formats before 0.2.0 name none, and uv 0.13 then takes no value to suit.
//
// An index lists the labels of a release in {project}-{version}-variants.json,
// which has the same form, so that an installer can choose before it downloads.

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"reflect"
	"regexp"
	"slices"
)

const (
	variantFile    = "variant.json"
	variantSchema  = "https://variants-schema.wheelnext.dev/peps/825/v0.1.1.json"
	providerSchema = "https://variants-schema.wheelnext.dev/peps/850/v0.2.0.json"
	nullLabel      = "null" // the variant with no properties
)

var (
	// knownSchemas end the URLs of the format versions that we read. The PEP forbids guessing at others.
	knownSchemas = []string{"v0.1.0.json", "v0.1.1.json", "v0.2.0.json"}

	// knownProviders are those that uv has built in, by namespace. It runs no others. It recognises
	// one by both fields, and only if there is one requirement, with no marker and no extra.
	knownProviders = map[string]provider{
		"nvidia": {Requires: []string{"nvidia-variant-provider"}, API: "nvidia_variant_provider.plugin:NvidiaVariantPlugin"},
	}

	labelPattern = regexp.MustCompile(`^[0-9a-z_.]+$`)
	labelMarker  = regexp.MustCompile(`(\bvariant_label\s*[=!]=\s*["'])([0-9a-z_.]*)(["'])`)
)

// A Property is one thing that a variant needs: "x86_64 :: level :: v3".
type Property struct{ Namespace, Feature, Value string }

// properties maps a namespace and a feature to the values of which a system needs one.
type properties map[string]map[string][]string

// A provider is a package to ask (Requires and API), a fixed answer (Static and Order), or a part of the installer.
type provider struct {
	Requires []string            `json:"requires,omitzero"`
	API      string              `json:"plugin-api,omitempty"`
	Static   map[string][]string `json:"static-properties,omitzero"`
	Order    []string            `json:"feature-order,omitzero"`
	Builtin  string              `json:"builtin,omitempty"`
	Optional bool                `json:"optional,omitempty"`
}

// variants is variant.json, or an index's file.
type variants struct {
	Schema     string `json:"$schema"`
	Priorities struct {
		Namespace []string            `json:"namespace"`
		Feature   map[string][]string `json:"feature,omitempty"`  // only in 0.1.0
		Property  properties          `json:"property,omitempty"` // only in 0.1.0
	} `json:"default-priorities"`
	Providers map[string]provider   `json:"providers,omitempty"` // by namespace, since 0.2.0
	Variants  map[string]properties `json:"variants"`
}

func (v *variants) namesProviders() bool { return path.Base(v.Schema) == path.Base(providerSchema) }

// LacksProviders reports whether w is a variant wheel of a format that names no providers.
func (w *Wheel) LacksProviders() bool { return w.variants != nil && !w.variants.namesProviders() }

// CheckProvider returns an error if w has a fixed answer for p's namespace.
// An installer would then choose among wheels that differ in p without a look at the machine.
func (w *Wheel) CheckProvider(p Property) error {
	if w.variants == nil || w.variants.Providers[p.Namespace].Static == nil {
		return nil
	}
	return fmt.Errorf("%s/%s: the provider of %q has static-properties, so every machine would get the same wheel; "+
		"start from a wheel without a label", w.distInfo, variantFile, p.Namespace)
}

// Declares reports whether w, marked in the given style, states p's feature,
// so that installers choose it by p. The variant style always does. The others
// do when w states it now, since its present values would no longer be true.
func (w *Wheel) Declares(style Style, p Property) bool {
	return style == StyleVariant || w.variants != nil && w.variants.Variants[w.Name.Label][p.Namespace][p.Feature] != nil
}

func (w *Wheel) readVariants() error {
	if w.Name.Label == "" {
		return nil
	}
	data, err := w.readInfo(variantFile)
	if err != nil {
		return fmt.Errorf("its name ends in the variant label %q, but %w", w.Name.Label, err)
	}
	if w.variants, err = parseVariants(data, w.Name.Label); err != nil {
		return fmt.Errorf("%s/%s: %w", w.distInfo, variantFile, err)
	}
	return nil
}

func parseVariants(data []byte, label string) (*variants, error) {
	v := new(variants)
	if err := json.Unmarshal(data, v); err != nil {
		return nil, fmt.Errorf("%w; %s", err, rebuild)
	}
	if !slices.Contains(knownSchemas, path.Base(v.Schema)) {
		return nil, fmt.Errorf("follows the schema %q, and this cuthin knows only versions 0.1.0, 0.1.1 and 0.2.0 of the draft format; "+
			"start from a wheel without a label", v.Schema)
	}
	for _, namespace := range v.Priorities.Namespace {
		if _, ok := v.Providers[namespace]; !ok && v.namesProviders() {
			return nil, fmt.Errorf("names no provider for the namespace %q; %s", namespace, rebuild)
		}
	}
	if _, ok := v.Variants[label]; !ok {
		return nil, fmt.Errorf("does not define %q, the label in the file name; give the file its original name", label)
	}
	return v, nil
}

// with returns variant.json for the label to, which has p and the other properties
// of the label from. A wheel that is no variant has a nil v. Any other keeps
// its format's version, which all the wheels of a release must share.
func (v *variants) with(from, to string, p Property) *variants {
	known, hasProvider := knownProviders[p.Namespace]
	out := variants{Schema: variantSchema}
	switch {
	case v != nil:
		out = *v
	case hasProvider:
		out.Schema = providerSchema
	}
	if hasProvider && out.namesProviders() {
		providers := map[string]provider{p.Namespace: known}
		maps.Copy(providers, out.Providers)
		out.Providers = providers
	}
	if !slices.Contains(out.Priorities.Namespace, p.Namespace) {
		// The PEP lets a later wheel of a release add namespaces only at the end.
		out.Priorities.Namespace = append(slices.Clip(out.Priorities.Namespace), p.Namespace)
	}
	features := map[string][]string{}
	maps.Copy(features, out.Variants[from][p.Namespace])
	features[p.Feature] = []string{p.Value}
	all := properties{}
	maps.Copy(all, out.Variants[from])
	all[p.Namespace] = features
	out.Variants = map[string]properties{to: all}
	return &out
}

// merge adds the labels of another wheel of the same release.
func (v *variants) merge(other *variants) error {
	if v.Variants == nil {
		v.Schema = other.Schema
		v.Providers = map[string]provider{}
		v.Variants = map[string]properties{}
	}
	short, long := v.Priorities.Namespace, other.Priorities.Namespace
	if len(short) <= len(long) {
		v.Priorities = other.Priorities
	} else {
		short, long = long, short
	}
	if v.Schema != other.Schema || !slices.Equal(short, long[:len(short)]) {
		return fmt.Errorf("its %s has another schema or order of namespaces than the release's other wheels", variantFile)
	}
	for namespace, provider := range other.Providers {
		if old, ok := v.Providers[namespace]; ok && !reflect.DeepEqual(old, provider) {
			return fmt.Errorf("its namespace %q has another provider than in the release's other wheels", namespace)
		}
		v.Providers[namespace] = provider
	}
	for label, properties := range other.Variants {
		if old, ok := v.Variants[label]; ok && !reflect.DeepEqual(old, properties) {
			return fmt.Errorf("its label %q has other properties than in the release's other wheels", label)
		}
		v.Variants[label] = properties
	}
	return nil
}

func (v *variants) bytes() []byte {
	var buf bytes.Buffer
	encoder := json.NewEncoder(&buf)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false) // requirements hold ">"
	encoder.Encode(v)            // strings, slices and maps always encode
	return buf.Bytes()
}

// variantLists returns the index-level file, by its name, of each release that has a variant among wheels.
func variantLists(wheels []*Wheel) (map[string][]byte, error) {
	lists := map[string]*variants{}
	for _, w := range wheels {
		if w.variants == nil {
			continue
		}
		name := w.Name.variantList()
		if lists[name] == nil {
			lists[name] = new(variants)
		}
		if err := lists[name].merge(w.variants); err != nil {
			return nil, fmt.Errorf("%s: %w; remove the wheels of the older build", w.Name, err)
		}
	}
	files := map[string][]byte{}
	for name, list := range lists {
		files[name] = list.bytes()
	}
	return files, nil
}

func (n Name) variantList() string { return n.stem() + "-variants.json" }

// relabelMarkers keeps a requirement such as `mkl; variant_label == "mkl"` true of a wheel whose label changes.
func relabelMarkers(requirement, from, to string) string {
	return labelMarker.ReplaceAllStringFunc(requirement, func(marker string) string {
		m := labelMarker.FindStringSubmatch(marker)
		if m[2] == from {
			return m[1] + to + m[3]
		}
		return marker
	})
}
