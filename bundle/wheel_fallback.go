package bundle

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/cuthin/cuthin/internal/pack"
	"github.com/cuthin/cuthin/internal/pack/wheel"
	"github.com/cuthin/cuthin/internal/phrase"
	"github.com/cuthin/cuthin/internal/safefile"
	"github.com/cuthin/cuthin/internal/splice"
)

// In the variant style the installer chooses. Beside the GPUs' wheels lies the input, unchanged,
// as the fallback: an installer takes it if it does not know variants, or none suits the machine.

// planVariants lays out the fallbacks, and makes sure that an installer can choose among the wheels.
func (w *wheeler) planVariants(ctx context.Context, result *WheelResult, splits []split) error {
	if w.style != wheel.StyleVariant {
		return nil
	}
	for _, s := range splits {
		if err := s.fat.CheckProvider(s.property()); err != nil {
			return fmt.Errorf("%s: %w", s.in.Path, err)
		}
		if s.fat.LacksProviders() {
			w.Observer.say(s.in.Path, "its variant.json is of a format before 0.2.0, which the new wheels keep, so uv will not pick them")
		}
		if reason := w.whyNoFallback(s); reason != "" {
			w.Observer.say(s.in.Path, "not published as the fallback, since %s; pip and other GPUs will find no wheel", reason)
			continue
		}
		archive := &wheel.Archive{Name: s.fat.Name, Plan: splice.Of(s.in.File, 0, s.in.Info.Size())}
		sum, err := archive.SHA256(ctx)
		if err != nil {
			return err
		}
		output := w.fallbackPath(s)
		w.archives[output] = archive
		result.Fat = append(result.Fat, FatWheel{
			Input: s.in.Path, Output: output, Project: archive.Name.Project, Version: archive.Name.Version, Size: archive.Size(), SHA256: sum,
		})
	}
	return w.checkVariantLists(result)
}

// property returns what the first of the split's wheels declares. The others differ only in the value.
func (s split) property() wheel.Property { return wheelProperty(gpuOf(s.drafts[0])) }

func (w *wheeler) fallbackPath(s split) string { return filepath.Join(w.Output, s.fat.Name.String()) }

// whyNoFallback returns "" if a split's input can be published beside its variants.
func (w *wheeler) whyNoFallback(s split) string {
	switch size := s.in.Info.Size(); {
	case s.fat.Declares(wheel.StyleLocal, s.property()) || w.archives[w.fallbackPath(s)] != nil:
		// An installer would find it as good as a small wheel, and then prefer its shorter label.
		return "it is a variant for some GPUs already"
	case !s.family.lost[fatGPU].Empty():
		return "some GPUs lost kernels when it was thinned"
	case w.MaxSize != 0 && size > w.MaxSize:
		return fmt.Sprintf("its %v are over the limit", phrase.Size(size))
	}
	return ""
}

func (w *wheeler) allVariantsIndex() string { return filepath.Join(w.Index, "variants") }

// variantIndexes returns the paths of the wheels that each index gets in the variant style.
func (w *wheeler) variantIndexes(result *WheelResult) map[string][]string {
	if w.Index == "" {
		return nil
	}
	all := w.allVariantsIndex()
	byIndex := map[string][]string{}
	for _, fallback := range result.Fat {
		byIndex[all] = append(byIndex[all], fallback.Output)
	}
	for _, built := range result.Wheels {
		byIndex[all] = append(byIndex[all], built.Output)
		// Wherever the sm_80 wheel lies without the sm_86 one, an sm_86 GPU would get it, and lack its kernels.
		for _, gpu := range w.Thin.Targets.GPUs() {
			if gpu.Major() == built.GPU.Major() && gpu.Minor() <= built.GPU.Minor() {
				index := filepath.Join(w.Index, gpu.String())
				byIndex[index] = append(byIndex[index], built.Output)
			}
		}
	}
	return byIndex
}

// checkVariantLists makes sure that the new wheels can share a list with those that each folder has already.
func (w *wheeler) checkVariantLists(result *WheelResult) error {
	byFolder := map[string][]*wheel.Archive{w.Output: slices.Collect(maps.Values(w.archives))}
	for index, paths := range w.variantIndexes(result) {
		for _, path := range paths {
			folder := filepath.Join(index, w.archives[path].Name.Project)
			byFolder[folder] = append(byFolder[folder], w.archives[path])
		}
	}
	for _, folder := range slices.Sorted(maps.Keys(byFolder)) {
		archives := byFolder[folder]
		slices.SortFunc(archives, func(a, b *wheel.Archive) int { return cmp.Compare(a.Name.String(), b.Name.String()) })
		if err := wheel.CheckVariantLists(folder, archives); err != nil {
			return err
		}
	}
	return nil
}

// writeVariants adds the fallbacks and the lists to the variant wheels, which must have been written.
func (w *wheeler) writeVariants(ctx context.Context, result *WheelResult, splits []split) error {
	if w.style != wheel.StyleVariant {
		return nil
	}
	for _, fallback := range result.Fat {
		i := slices.IndexFunc(splits, func(s split) bool { return s.in.Path == fallback.Input })
		if err := w.writeFallback(ctx, fallback.Output, splits[i].in.Source); err != nil {
			return err
		}
	}
	for _, release := range releases(splits) {
		list, err := wheel.WriteVariantList(w.Output, release[0].fat.Name)
		if err != nil {
			return err
		}
		result.VariantLists = append(result.VariantLists, list)
	}
	w.Observer.say("", "note: PEP 825 is a draft; uv picks a variant wheel only with --preview-features wheel-variants, and pip never does")
	return nil
}

func (w *wheeler) writeFallback(ctx context.Context, path string, input *pack.Source) error {
	if safefile.SamePlace(path, input.Path) {
		return nil
	}
	return safefile.File{Path: path, Mode: input.Info.Mode().Perm()}.Write(ctx, func(tmp *os.File) error {
		err := w.archives[path].Store(ctx, tmp)
		return cmp.Or(safefile.Unwritten(input.File, input.Info), err)
	})
}
