package oci

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/device/stamp"
	"github.com/cuthin/cuthin/internal/pack"
	"github.com/cuthin/cuthin/internal/pack/stack"
	"github.com/cuthin/cuthin/internal/phrase"
	"github.com/cuthin/cuthin/internal/version"
)

// Thinning adds four things to an image's config: the requirement, labels, a line of history, and the layers' memos.
const (
	servesKey  = ownPrefix + "serves"
	versionKey = ownPrefix + "version"
	optionsKey = ownPrefix + "options"
	// memosKey is a field of the config itself, which no label or variable shows.
	memosKey = ownPrefix + "cache"

	ownCommand = "cuthin thin"
)

var claimKeys = []string{servesKey, versionKey, optionsKey, originalKey}

// noHistory stands for each layer of an image that had no history, since readers pair the lines with the layers.
var noHistory = map[string]any{"comment": "no history was recorded"}

// A settings is a config with thinning's additions set apart from the rest.
type settings struct {
	// rest lacks also the lists and objects that are empty without them.
	rest         map[string]any
	requirements []string
	labels       map[string]any
	// history has the lines at the end.
	history []any
}

func (im *Image) settings() settings {
	s := settings{labels: map[string]any{}}
	decoder := json.NewDecoder(strings.NewReader(string(im.Config)))
	decoder.UseNumber()
	decoder.Decode(&s.rest) // it was read once
	delete(s.rest, memosKey)

	config, _ := s.rest["config"].(map[string]any)
	env, _ := config["Env"].([]any)
	env = slices.DeleteFunc(env, func(variable any) bool {
		value, ok := strings.CutPrefix(fmt.Sprint(variable), requireVariable+"=")
		if ok {
			s.requirements = append(s.requirements, value)
		}
		return ok
	})
	labels, _ := config["Labels"].(map[string]any)
	for _, key := range claimKeys {
		if value, ok := labels[key]; ok {
			s.labels[key] = value
			delete(labels, key)
		}
	}
	history, _ := s.rest["history"].([]any)
	built := len(history)
	for built > 0 && isOwnLine(history[built-1]) {
		built--
	}
	s.history = history[built:]
	if slices.Equal(encode(history[:built]), encode(padding(len(im.Layers), s.rest))) {
		built = 0
	}
	put(config, "Env", env, len(env))
	put(config, "Labels", labels, len(labels))
	put(s.rest, "config", config, len(config))
	put(s.rest, "history", history[:built:built], built)
	return s
}

// put sets a field to a list or an object of some length, and deletes it if that is 0.
func put(fields map[string]any, key string, value any, length int) {
	delete(fields, key)
	if length > 0 {
		fields[key] = value
	}
}

func isOwnLine(line any) bool {
	fields, _ := line.(map[string]any)
	return fields["created_by"] == ownCommand && fields["empty_layer"] == true
}

// dated gives a line of history the image's own time, so that the clock stays out of the digest.
func dated(line, config map[string]any) map[string]any {
	line = maps.Clone(line)
	if created, ok := config["created"]; ok {
		line["created"] = created
	}
	return line
}

func padding(layers int, config map[string]any) []any {
	return slices.Repeat([]any{dated(noHistory, config)}, layers)
}

// lineOfHistory returns the one that goes with the labels.
func (s settings) lineOfHistory() any {
	comment := fmt.Sprintf("cuthin %v thinned %v with the options %v", s.labels[versionKey], s.labels[originalKey], s.labels[optionsKey])
	if serves := s.labels[servesKey]; serves != "" {
		comment += fmt.Sprint("; it serves ", serves)
	}
	return dated(map[string]any{"created_by": ownCommand, "comment": comment, "empty_layer": true}, s.rest)
}

// admitted returns the GPUs that the requirement admits. Without one that thinning wrote, those are all.
func (s settings) admitted() (gpus stamp.Set, limits bool) {
	if len(s.requirements) == 1 {
		gpus, limits = admittedBy(s.requirements[0])
	}
	if !limits {
		return everyGPU, false
	}
	return gpus, true
}

func spellGPUs(gpus []fatbin.Arch) string { return strings.Join(phrase.Strings(gpus), ",") }

// withClaim returns the image as made from another with some options. An empty set of GPUs stands for no requirement.
func (im *Image) withClaim(original *Node, options string, served stamp.Set, memos []stack.Memo) *Image {
	s := im.settings()
	s.labels = map[string]any{
		servesKey: spellGPUs(served.Known()), versionKey: version.Name(), optionsKey: options, originalKey: original.ID(),
	}
	fields := s.rest
	if fields == nil {
		fields = map[string]any{}
	}
	config := object(fields, "config")
	maps.Copy(object(config, "Labels"), s.labels)
	if !served.Empty() {
		env, _ := config["Env"].([]any)
		config["Env"] = append(env, requireVariable+"="+requirementOf(served))
	}
	history, ok := fields["history"].([]any)
	if !ok {
		history = padding(len(im.Layers), fields)
	}
	fields["history"] = slices.Concat(history, s.history, []any{s.lineOfHistory()})
	put(fields, memosKey, memos, len(memos))
	return im.withConfig(encode(fields))
}

// object returns the object in a field, which it adds if need be.
func object(fields map[string]any, key string) map[string]any {
	value, ok := fields[key].(map[string]any)
	if !ok {
		value = map[string]any{}
		fields[key] = value
	}
	return value
}

// claim returns what the config of a manifest says of thinning.
func (n *Node) claim() *pack.Claim {
	s := n.Image.settings()
	c := &pack.Claim{Original: fmt.Sprint(s.labels[originalKey]), Digest: n.ID()}
	c.Admitted, c.Limits = s.admitted()
	if len(s.requirements)+len(s.labels)+len(s.history) > 0 {
		c.Text = string(encode([]any{s.requirements, s.labels, s.history}))
	}
	if gpus := n.Image.Label.GPUs; len(gpus) < len(fatbin.Known()) {
		c.Named = stamp.SetOf(gpus...)
	}
	for _, line := range s.history {
		c.History = append(c.History, string(encode(line)))
	}
	serves := ""
	if c.Limits {
		serves = spellGPUs(c.Admitted.Known())
	}
	switch {
	case len(s.requirements) > 0 && !c.Limits:
		c.Err = errors.New("its " + requireVariable + " is not one that thinning writes")
	case s.labels[servesKey] != serves:
		c.Err = errors.New("its label " + servesKey + " does not list the GPUs of its " + requireVariable)
	case len(c.History) == 0 || c.History[len(c.History)-1] != string(encode(s.lineOfHistory())):
		c.Err = errors.New("its last line of history does not say what its labels do")
	}
	return c
}
