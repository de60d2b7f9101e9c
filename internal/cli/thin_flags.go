package cli

import (
	"context"

	"github.com/cuthin/cuthin/bundle"
	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/phrase"
	"github.com/cuthin/cuthin/thin"
)

// ThinFlags are the choices of every command that thins.
type ThinFlags struct {
	KeepPTX       bool        `name:"keep-ptx" help:"Keep all PTX, so that later GPUs can compile it."`
	Deep          bool        `help:"Also thin the device code that lies in ordinary data sections, as in cuDNN and cuFFT."`
	Compress      string      `placeholder:"zstd|lz4" help:"Compress the device code that stays. zstd needs driver 550 or newer; lz4 also turns zstd into LZ4."`
	Precompile    bool        `help:"Compile PTX now, so that the driver need not do it at load time. Needs a toolkit."`
	DropSignature bool        `help:"Allow rewriting a signed Windows file or archive, which removes its signature."`
	MoveOverlay   bool        `help:"Allow moving data appended to a Windows file, even if it may be found by its file offset."`
	Strip         bool        `help:"Also drop the symbol table and debug sections of every linked ELF file."`
	Loose         bool        `help:"Also remove a package's cubin and PTX files that none of the GPUs can run."`
	Exclude       []string    `sep:"none" placeholder:"PATTERN" help:"Leave alone the files or folders that match, as in 'libcublas*' or 'nvidia/**'. @nvidia stands for NVIDIA's libraries. May be repeated."`
	MaxSize       phrase.Size `placeholder:"SIZE" help:"Fail if an output is larger than this, as in 100MB."`
	Verbose       bool        `short:"v" help:"Print every file and every notice."`
}

// options returns the flags as options, which still lack their targets.
func (f ThinFlags) options(ctx context.Context, c *Console) (thin.Options, error) {
	c.verbose = f.Verbose
	opts := thin.Options{KeepPTX: f.KeepPTX, Deep: f.Deep, DropSignature: f.DropSignature, MoveOverlay: f.MoveOverlay, Strip: f.Strip}
	switch f.Compress {
	case "":
	case fatbin.Zstd.String():
		opts.Compress = fatbin.Zstd
	case fatbin.LZ4.String():
		opts.Compress = fatbin.LZ4
	default:
		return opts, usagef("cannot compress with %q; choose zstd or lz4", f.Compress)
	}
	if f.Precompile {
		opts.Precompile = bundle.Precompiler(ctx, c.observer())
	}
	return opts, nil
}
