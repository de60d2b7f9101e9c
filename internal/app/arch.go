package app

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"github.com/cuthin/cuthin/fatbin"
)

// archVariables are read, in this order, when no list is given.
var archVariables = []string{"CUDAARCHS", "TORCH_CUDA_ARCH_LIST"}

// archList parses the given lists, or else the environment's, and prints back
// what it understood. all is what "all" stands for; nil means every known GPU.
func (c *Console) archList(ctx context.Context, given []string, all []fatbin.Arch) (fatbin.List, error) {
	text, source := strings.Join(given, ","), ""
	for _, name := range archVariables {
		if len(given) == 0 && strings.TrimSpace(text) == "" {
			text, source = os.Getenv(name), " (from "+name+")"
		}
	}
	if len(given) == 0 && strings.TrimSpace(text) == "" {
		return nil, usagef("no GPU was named; give --arch, as in --arch sm_86, or set %s", strings.Join(archVariables, " or "))
	}
	list, err := fatbin.Parser{
		Native: func() ([]fatbin.Arch, error) { return nativeGPUs(ctx) },
		All:    all,
		Notice: c.noticeOnce,
	}.Parse(text)
	if err != nil {
		return nil, usagef("%w%s", err, source)
	}
	c.Notice("architectures%s: %v", source, list)
	return list, nil
}

// nativeGPUs asks the driver's own tool, since a program without cgo cannot
// load the driver.
func nativeGPUs(ctx context.Context) ([]fatbin.Arch, error) {
	out, err := exec.CommandContext(ctx, "nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader").Output()
	if errors.Is(err, exec.ErrNotFound) {
		return nil, errors.New("no GPU was found (nvidia-smi is not on PATH)")
	} else if err != nil {
		return nil, fmt.Errorf("no GPU was found (nvidia-smi: %w)", err)
	}
	var gpus []fatbin.Arch
	for field := range strings.FieldsSeq(string(out)) {
		var gpu fatbin.Arch
		if err := gpu.UnmarshalText([]byte(field)); err != nil {
			return nil, fmt.Errorf("nvidia-smi: %w", err)
		}
		gpus = append(gpus, gpu)
	}
	return gpus, nil
}
