package cli

import (
	"fmt"
	"io"
	"slices"

	"github.com/cuthin/cuthin/inspect"
	"github.com/cuthin/cuthin/internal/phrase"
)

// printVariants says what thinning would leave, for each GPU or as a range.
func printVariants(w io.Writer, in inspect.Breakdown, eachGPU bool) {
	served := slices.DeleteFunc(slices.Clone(in.Variants), func(v inspect.Variant) bool { return v.Verdict == inspect.Nothing })
	if eachGPU || len(served) < 2 {
		printVariantSizes(w, in)
	} else {
		printVariantRange(w, served)
	}
	if in.Estimated {
		fmt.Fprintln(w, "\nEstimated from the headers; cuthin thin --each --dry-run also reads the host code.")
	}
}

func deepSaves(v inspect.Variant) bool { return v.DeepSize != v.Size }

func printVariantRange(w io.Writer, variants []inspect.Variant) {
	var sizes, deepSizes []int64
	for _, v := range variants {
		sizes = append(sizes, v.Size)
		deepSizes = append(deepSizes, v.DeepSize)
	}
	span := func(all []int64) string {
		return fmt.Sprintf("%v to %v", phrase.Size(slices.Min(all)), phrase.Size(slices.Max(all)))
	}
	fmt.Fprintf(w, "\nThinning for one GPU would leave %s", span(sizes))
	if slices.ContainsFunc(variants, deepSaves) {
		fmt.Fprintf(w, ", or %s with --deep", span(deepSizes))
	}
	fmt.Fprintf(w, ".\nThere is code for %d GPUs, from %v to %v. Name yours with --arch; -v lists them all.\n",
		len(variants), variants[0].GPU, variants[len(variants)-1].GPU)
}

func printVariantSizes(w io.Writer, in inspect.Breakdown) {
	deep := slices.ContainsFunc(in.Variants, deepSaves)
	fmt.Fprintf(w, "\nGPU\tRUNS\t%10s\tSAVES", "THINNED")
	if deep {
		fmt.Fprint(w, "\tWITH --deep\tSAVES")
	}
	for _, v := range in.Variants {
		if v.Verdict == inspect.Nothing {
			fmt.Fprintf(w, "\n%v\tnothing\t%10s\t%5[2]s", v.GPU, "-")
			if deep {
				fmt.Fprintf(w, "\t%11s\t%5[1]s", "-")
			}
			continue
		}
		fmt.Fprintf(w, "\n%v\t%s\t%10v\t%s", v.GPU, verdictWords(v.Verdict), phrase.Size(v.Size), shareOf(in, in.Size-v.Size))
		if deep {
			fmt.Fprintf(w, "\t%11v\t%s", phrase.Size(v.DeepSize), shareOf(in, in.Size-v.DeepSize))
		}
	}
	fmt.Fprintln(w)
}
