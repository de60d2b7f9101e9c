//go:build mage

package main

import (
	"bytes"
	"context"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/cuthin/cuthin/internal/pack/wheel"
	"github.com/cuthin/cuthin/internal/spool"
)

// wheelPlatforms has the tags of each platform. The Linux programs use no C
// library, so they suit glibc and musl alike. Go sets the oldest macOS.
var wheelPlatforms = map[string]string{
	"darwin-amd64":  "macosx_12_0_x86_64",
	"darwin-arm64":  "macosx_12_0_arm64",
	"linux-amd64":   "manylinux2014_x86_64.manylinux_2_17_x86_64.musllinux_1_1_x86_64",
	"linux-arm64":   "manylinux2014_aarch64.manylinux_2_17_aarch64.musllinux_1_1_aarch64",
	"windows-amd64": "win_amd64",
}

// wheel packs the program as a script, which installers put on the PATH as it is, and the build backend that runs it.
func (p *program) wheel(ctx context.Context) (distFile, error) {
	project := wheel.Project{
		Name:    "cuthin",
		Version: wheel.FromGoVersion(p.info.Main.Version),
		Summary: "Build CUDA libraries once, and cut any binary down to the GPUs that will run it",
		License: "Apache-2.0",
	}
	for _, licence := range p.licences {
		project.Licenses = append(project.Licenses, wheel.Document{Path: licence.name, Text: string(licence.data)})
	}
	scratch, err := spool.New()
	if err != nil {
		return distFile{}, err
	}
	defer scratch.Close()
	content, err := wheel.Deflate(ctx, scratch, bytes.NewReader(p.binary.data))
	if err != nil {
		return distFile{}, err
	}
	script := wheel.Source{Path: "cuthin-" + project.Version + ".data/scripts/" + p.binary.name, Content: content, Executable: true}
	backend, err := backendSources(ctx, scratch)
	if err != nil {
		return distFile{}, err
	}
	packed, err := wheel.Pack(project, wheel.AnyPython(wheelPlatforms[p.platform]), append(backend, script))
	if err != nil {
		return distFile{}, err
	}
	archive := packed.Dated(commitTime(p.info)).Archive()
	var file bytes.Buffer
	if _, err := archive.Stream(ctx, &file); err != nil {
		return distFile{}, err
	}
	return distFile{archive.Name.String(), file.Bytes()}, archive.Check(ctx)
}

func backendSources(ctx context.Context, scratch *spool.Spool) (sources []wheel.Source, _ error) {
	files := os.DirFS(filepath.Join("templates", "backend"))
	for _, name := range []string{"cuthin/__init__.py", "cuthin/py.typed"} {
		text, err := fs.ReadFile(files, name)
		if err != nil {
			return nil, err
		}
		content, err := wheel.Deflate(ctx, scratch, bytes.NewReader(text))
		if err != nil {
			return nil, err
		}
		sources = append(sources, wheel.Source{Path: name, Content: content})
	}
	return sources, nil
}
