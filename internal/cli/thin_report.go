package cli

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/cuthin/cuthin/bundle"
	"github.com/cuthin/cuthin/internal/phrase"
)

// mostListed is how many of a package's files a result names, without -v.
const mostListed = 10

// listed divides items into those to name and the rest. If some must be left out, the weightiest are named.
func listed[T any](items []T, verbose bool, weight func(T) int64) (named, rest []T) {
	if verbose || len(items) <= mostListed {
		return items, nil
	}
	items = slices.SortedStableFunc(slices.Values(items), func(a, b T) int { return cmp.Compare(weight(b), weight(a)) })
	return items[:mostListed], items[mostListed:]
}

func moreFiles(count int) string { return phrase.Count(count, "more file") + " (-v lists them)" }

func printSavings(w io.Writer, files []bundle.File, verbose bool) {
	named, rest := listed(files, verbose, func(f bundle.File) int64 { return f.InputSize - f.Size })
	for _, f := range named {
		fmt.Fprintf(w, "%s\t%s\n", phrase.Name(f.Output), saving(f))
	}
	sum := bundle.File{Changed: true}
	for _, f := range rest {
		sum.InputSize += f.InputSize
		sum.Size += f.Size
	}
	if len(rest) > 0 {
		fmt.Fprintf(w, "%s\t%s\n", moreFiles(len(rest)), saving(sum))
	}
}

func printThinned(w io.Writer, r *bundle.Result, verbose bool) {
	isPackage := r.Folders != nil || r.Images != nil
	var files []bundle.File
	removed, freed := 0, int64(0)
	for _, f := range r.Files {
		if f.Removed {
			removed, freed = removed+1, freed+f.InputSize
		} else if f.Changed || !isPackage {
			files = append(files, f)
		}
	}
	printSavings(w, files, verbose || !isPackage)
	for _, path := range r.ImportLibraries {
		fmt.Fprintf(w, "%s\timport library\n", phrase.Name(path))
	}
	for _, f := range r.Folders {
		fmt.Fprintf(w, "%s (in all)\t%s\n", phrase.Name(f.Output), saving(f))
	}
	for _, image := range r.Images {
		pull := bundle.File{InputSize: image.InputPullSize, Size: image.PullSize, Changed: image.PullSize != image.InputPullSize}
		fmt.Fprintf(w, "%s (on disk)\t%s\n", phrase.Name(image.Output), saving(image.File))
		fmt.Fprintf(w, "%s (to pull)\t%s\n", phrase.Name(image.Output), saving(pull))
	}
	for _, image := range r.Images {
		fmt.Fprintf(w, "%s differs in %d of %s; its digest is %s\n", phrase.Name(image.Output), image.RewrittenLayers, phrase.Count(image.Layers, "layer"), image.Digest)
	}
	if removed > 0 {
		fmt.Fprintf(w, "removed %s of cubin or PTX, %v\n", phrase.Count(removed, "loose file"), phrase.Size(freed))
	}
	if len(r.Records) > 0 {
		fmt.Fprintf(w, "updated %s\n", phrase.Count(len(r.Records), "package record"))
	}
	if len(r.Failed) > 0 {
		fmt.Fprintf(w, "%s failed; see above\n", phrase.Count(len(r.Failed), "file"))
	}
	if r.DryRun {
		fmt.Fprintln(w, "dry run: nothing was written")
	}
}

// saving returns two columns: the sizes, and the difference between them.
func saving(f bundle.File) string {
	sizes := fmt.Sprintf("%v -> %v\t", phrase.Size(f.InputSize), phrase.Size(f.Size))
	saved := 100 * float64(f.InputSize-f.Size) / float64(f.InputSize)
	switch {
	case !f.Changed:
		return sizes + "unchanged"
	case math.Abs(saved) <= 0.5:
		return sizes + "about the same"
	case saved < 0:
		return sizes + fmt.Sprintf("%.0f%% larger", -saved)
	}
	return sizes + fmt.Sprintf("%.0f%% smaller", saved)
}
