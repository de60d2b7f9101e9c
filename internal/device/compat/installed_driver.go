package compat

import (
	"bytes"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/device/scan"
)

// A Driver is a version of NVIDIA's driver. Only its branch, the first number,
// decides what it loads.
type Driver struct {
	Version string
	Branch  int
}

var driverVersion = regexp.MustCompile(`^([1-9]\d{2,3})(\.\d{1,3}){0,2}$`)

// ParseDriver reads a version as nvidia-smi prints it, or a branch alone. For
// several GPUs, nvidia-smi repeats the version on a line for each.
func ParseDriver(text string) (Driver, error) {
	version := strings.Join(slices.Compact(strings.Fields(text)), " ")
	m := driverVersion.FindStringSubmatch(version)
	if m == nil {
		return Driver{}, fmt.Errorf("%q is not a driver's version; give what nvidia-smi calls the Driver Version, as in 550.54.15, and not its CUDA Version", text)
	}
	branch, err := strconv.Atoi(m[1])
	return Driver{version, branch}, err
}

// Supports returns an error if the driver came before gpu, or after its last branch.
func (d Driver) Supports(gpu fatbin.Arch) error {
	for _, h := range history {
		if slices.Contains(h.gpus, gpu.Number) && d.Branch < h.driver {
			return fmt.Errorf("driver %s does not know %v, which needs driver %d or newer", d.Version, gpu, h.driver)
		}
	}
	// From NVIDIA's schedule of support: Kepler ends with 470, and Maxwell, Pascal and Volta with 580.
	last := 0
	switch {
	case gpu.Number < 50:
		last = 470
	case gpu.Number < 75:
		last = 580
	}
	// A branch may take later numbers within its ten, as Windows' 581 and 582 do.
	if last > 0 && d.Branch >= last+10 {
		return fmt.Errorf("driver %s no longer supports %v, whose last branch is %d", d.Version, gpu, last)
	}
	return nil
}

// dateCubins finds the newest toolkit among the cubins that the GPU takes from fatbins.
func (e *Evidence) dateCubins(ctx context.Context) error {
	for _, entry := range slices.Concat(e.Cubins, e.Linked) {
		if err := ctx.Err(); err != nil {
			return err
		}
		if entry.File.Bare != nil {
			continue
		}
		if entry.Obfuscated {
			e.undated++
			continue
		}
		code, err := entry.Payload(entry.File.R)
		if err != nil {
			return err
		}
		cubin, err := scan.Open(bytes.NewReader(code), int64(len(code)))
		if err != nil {
			return fmt.Errorf("the %v cubin at %#x: %w", entry.Entry, entry.Offset, err)
		}
		known, err := e.date(cubin)
		if err != nil {
			return err
		}
		if !known {
			e.undated++
		}
	}
	return nil
}

// date records the toolkit that made a cubin, if the cubin names it.
func (e *Evidence) date(cubin *scan.File) (known bool, err error) {
	major, minor, err := cubin.Toolkit()
	made := release{major, minor}
	if made.compare(e.toolkit) > 0 {
		e.toolkit = made
	}
	return major > 0, err
}
