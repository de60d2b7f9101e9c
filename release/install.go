package release

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cuthin/cuthin/bundle"
	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/build/manifest"
	"github.com/cuthin/cuthin/internal/build/toolkit"
	"github.com/cuthin/cuthin/internal/phrase"
)

// InstallOptions say what [Install] installs, and where.
type InstallOptions struct {
	Project
	// Prefix is the folder that gets bin, include and lib.
	Prefix string
	// DestDir, if set, goes before the absolute Prefix, as DESTDIR does for make.
	DestDir string
	// GPUs holds lists of GPUs, as [fatbin.Parser] reads them. The variant that
	// serves them is installed. With none, the fat libraries are.
	GPUs []string
}

// An InstallResult is what [Install] wrote.
type InstallResult struct {
	// Prefix is the absolute folder that holds the files, with DestDir before it.
	Prefix string `json:"prefix"`
	// Variant is "fat", or a name such as "sm_90".
	Variant string `json:"variant"`
	// Files lead from Prefix, with forward slashes.
	Files []string `json:"files"`
}

// Install builds what has changed, then copies each program and each library into a prefix,
// a library with its headers, a CMake package and a pkg-config file. No file names the
// prefix, so it can be moved. Tests, Python extensions and OpenCL programs are left out.
func Install(ctx context.Context, opts InstallOptions) (*InstallResult, error) {
	prefix, err := stagedPrefix(opts.Prefix, opts.DestDir)
	if err != nil {
		return nil, err
	}
	p, err := openForInstall(ctx, opts)
	if err != nil {
		return nil, err
	}
	libraries, err := p.installable()
	if err != nil {
		return nil, err
	}
	var gpus fatbin.List
	if len(opts.GPUs) > 0 {
		gpus, err = toolkit.ReadArch(ctx, opts.GPUs, p.arch.GPUs(), func(string) {})
		if err != nil {
			return nil, &bundle.UsageError{Err: err}
		}
	}

	unlock, err := p.lock(ctx)
	if err != nil {
		return nil, err
	}
	defer unlock()
	variant, err := p.buildVariant(ctx, gpus.GPUs(), p.isInstallable, p.isShipped)
	if err != nil {
		return nil, err
	}
	if len(gpus) == 0 {
		p.noticeOldVariants()
	}
	files, err := p.layOut(libraries, variant, prefix)
	if err != nil {
		return nil, err
	}
	result := &InstallResult{Prefix: prefix, Variant: variant}
	for _, f := range files {
		if err := f.write(ctx, prefix); err != nil {
			return nil, err
		}
		result.Files = append(result.Files, f.name)
	}
	slices.Sort(result.Files)
	return result, nil
}

func stagedPrefix(prefix, destDir string) (string, error) {
	if prefix == "" {
		return "", &bundle.UsageError{Err: errors.New("the prefix is empty; name the folder to install into")}
	}
	prefix, err := filepath.Abs(prefix)
	if err != nil || destDir == "" {
		return prefix, err
	}
	return filepath.Abs(filepath.Join(destDir, strings.TrimPrefix(prefix, filepath.VolumeName(prefix))))
}

// openForInstall opens the project. If nothing says which GPUs it is built for,
// they are those of its last release, or else those to install for.
func openForInstall(ctx context.Context, opts InstallOptions) (*project, error) {
	p, err := openProject(ctx, opts.Project, "", false)
	if !errors.Is(err, toolkit.ErrNoArch) {
		return p, err
	}
	opts.Arch = releasedArch(opts.Project)
	if len(opts.Arch) == 0 {
		opts.Arch = opts.GPUs
	}
	return openProject(ctx, opts.Project, "", false)
}

// releasedArch returns the architectures in a project's release.json, if that can be read.
func releasedArch(opts Project) []string {
	m, err := manifest.Load(cmp.Or(opts.Manifest, manifest.FileName), manifest.HostTarget())
	if err != nil {
		return nil
	}
	p := project{Manifest: m, opts: opts}
	if p.chooseFolders() != nil {
		return nil
	}
	text, err := os.ReadFile(p.shown(path.Join(m.DistDir, recordFile)))
	var record Record
	if err != nil || json.Unmarshal(text, &record) != nil {
		return nil
	}
	return record.Arch
}

// installable returns the libraries that programs can link to.
func (p *project) installable() (libraries []manifest.Library, err error) {
	for _, l := range p.Libraries {
		if l.PythonModule != "" {
			p.notice(fmt.Sprintf("%s is left out: it is a Python extension, which is installed from a wheel", l.Name))
			continue
		}
		if l.Version != "" && !plainVersion.MatchString(l.Version) {
			return nil, l.At("version", fmt.Errorf(`CMake and pkg-config cannot compare the version %q; write one such as "1.2.0" or "1.2.0-rc1"`, l.Version))
		}
		libraries = append(libraries, l)
	}
	for _, program := range p.OpenCL {
		p.notice(fmt.Sprintf("%s is left out: it is an OpenCL program, whose binaries are in %s", program.Name, p.shown(p.DistDir)))
	}
	if len(libraries) == 0 && !slices.ContainsFunc(p.Programs, func(l manifest.Library) bool { return !l.Test }) {
		return nil, fmt.Errorf("%s has no library that a program could link to, so there is nothing to install", p.Path)
	}
	return libraries, nil
}

// isShipped reports whether a name is that of a program that is no test.
func (p *project) isShipped(name string) bool {
	return slices.ContainsFunc(p.Programs, func(l manifest.Library) bool { return l.Name == name && !l.Test })
}

// buildVariant brings dist up to date, and returns the name of the variant for the GPUs.
// It goes by the libraries and the programs whose names the two functions accept.
func (p *project) buildVariant(ctx context.Context, gpus []fatbin.Arch, library, program func(string) bool) (string, error) {
	if len(gpus) == 0 {
		_, err := p.build(ctx)
		return fatVariant, err
	}
	result, err := p.release(ctx, false)
	if err != nil {
		return "", err
	}
	wanted := slices.DeleteFunc(result.Libraries, func(l Library) bool { return !library(l.Name) })
	for _, e := range result.Programs {
		if program(e.Name) {
			wanted = append(wanted, Library{Name: e.Name, Variants: e.Variants})
		}
	}
	variant, err := chooseVariant(wanted, p.arch.GPUs(), gpus)
	if variant == fatVariant {
		p.notice(fmt.Sprintf("no thin variant serves %s, so the fat one is taken", strings.Join(phrase.Strings(gpus), " and ")))
	}
	return variant, err
}

// chooseVariant returns the newest variant in which every library serves every
// one of the GPUs, or failing that the fat one. built are the variants' GPUs.
func chooseVariant(libraries []Library, built, gpus []fatbin.Arch) (string, error) {
	for _, gpu := range gpus {
		if !slices.Contains(fatbin.Known(), gpu) && !slices.Contains(built, gpu) {
			return "", fmt.Errorf("cuthin does not know %v, so a release does not say which variant serves it; name no GPU, to install the fat library", gpu)
		}
	}
	unserved := func(variant int) error {
		for _, l := range libraries {
			for _, gpu := range gpus {
				if !slices.Contains(l.Variants[variant].Serves, gpu) {
					return fmt.Errorf("no variant of %s serves %v: it is built for %s; add %v to arch in the manifest",
						l.Name, gpu, strings.Join(phrase.Strings(built), ", "), gpu)
				}
			}
		}
		return nil
	}
	oldest := slices.MinFunc(gpus, fatbin.Arch.Compare)
	for i, gpu := range slices.Backward(built) {
		if gpu.Number <= oldest.Number && unserved(1+i) == nil {
			return gpu.String(), nil
		}
	}
	if err := unserved(0); err != nil {
		return "", err
	}
	return fatVariant, nil
}
