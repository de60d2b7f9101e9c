package release

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/build/opencl"
	"github.com/cuthin/cuthin/internal/build/steps"
	"github.com/cuthin/cuthin/internal/build/toolkit"
	"github.com/cuthin/cuthin/internal/safefile"
)

// An openCLPlan builds a manifest's [[opencl]] entries. They have no fat form,
// so each binary goes straight to its GPU's folder.
type openCLPlan struct {
	tools    opencl.Tools
	cuda     *toolkit.Toolkit // nil if no program needs ptxas
	gpus     []fatbin.Arch    // that cuda builds for
	steps    []steps.Step
	binaries []openCLBinary
}

type openCLBinary struct {
	program opencl.Program
	gpu     fatbin.Arch
	path    string
}

func (p *project) findOpenCLTools(ctx context.Context, dryRun bool) (err error) {
	if len(p.OpenCL) == 0 {
		return nil
	}
	o := &p.openCL
	if o.tools, err = opencl.Find(ctx, "", ""); err != nil && dryRun {
		o.tools = opencl.Tools{Clang: "clang", Libclc: "nvptx64--nvidiacl.bc"}
	} else if err != nil {
		return err
	}
	if !slices.ContainsFunc(p.OpenCL, func(program opencl.Program) bool { return program.Format == opencl.Cubin }) {
		return nil
	}
	o.cuda, err = toolkit.Find(ctx, toolkit.Options{Version: p.CUDA, Install: !dryRun, Notice: p.notice})
	if errors.Is(err, toolkit.ErrNone) && dryRun {
		o.tools.Ptxas = "ptxas"
		return nil
	} else if err != nil {
		return err
	}
	o.tools.Ptxas, o.gpus = o.cuda.Tool("ptxas"), o.cuda.GPUs()
	return nil
}

func (p *project) planOpenCL() error {
	o := &p.openCL
	for _, program := range p.OpenCL {
		for _, gpu := range p.arch.GPUs() {
			if program.Format == opencl.Cubin && o.cuda != nil {
				if err := o.cuda.CheckArch(gpu); err != nil {
					return fmt.Errorf("%s: %w", p.Path, err)
				}
			}
			planned, err := program.Steps(o.tools, gpu, path.Join(p.BuildDir, "opencl", program.Name, gpu.String()))
			if err != nil {
				return fmt.Errorf("%s: %w", p.Path, err)
			}
			for _, s := range planned {
				o.steps = append(o.steps, p.openCLStep(program, s))
			}
			binary := openCLBinary{program, gpu, path.Join(p.DistDir, gpu.String(), program.FileName())}
			o.steps = append(o.steps, steps.Copy(p.Dir, planned[len(planned)-1].Output, binary.path))
			o.binaries = append(o.binaries, binary)
		}
	}
	return nil
}

func (p *project) openCLStep(program opencl.Program, s opencl.Step) steps.Step {
	step := steps.Step{Label: s.Label, Inputs: s.Inputs, Outputs: []string{s.Output}, Depfile: s.Depfile}
	if s.Generate == nil {
		step.Args, step.Key = append([]string{s.Tool}, s.Args...), steps.Identity(s.Tool)
		if s.Depfile != "" {
			step.Discover = steps.NewHeaderSearch(p.Dir, []string{s.Tool, "-x", "cl"}).Discover(s.Args)
		}
		return step
	}
	step.Key = fmt.Sprintf("%q", program)
	step.Func = func(context.Context) (err error) {
		var data []byte
		if len(s.Inputs) > 0 {
			if data, err = os.ReadFile(steps.Resolve(p.Dir, s.Inputs[0])); err != nil {
				return err
			}
		}
		if data, err = s.Generate(data); err != nil {
			return err
		}
		return safefile.WriteFile(steps.Resolve(p.Dir, s.Output), data, 0o644)
	}
	return step
}
