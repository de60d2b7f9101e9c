package oci

import (
	"encoding/json"
	"maps"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// Docker's format is OCI's under other media types, with neither annotations nor zstd.
// Some readers take only one of the two, so an image keeps its own wherever it can.

// ociTypes holds OCI's names for Docker's types of layer.
var ociTypes = map[types.MediaType]types.MediaType{
	types.DockerLayer:                                   types.OCILayer,
	types.DockerUncompressedLayer:                       types.OCIUncompressedLayer,
	types.DockerForeignLayer:                            types.OCIRestrictedLayer,
	"application/vnd.docker.image.rootfs.diff.tar.zstd": types.OCILayerZStd,
}

// layerType returns the name of a layer's type in one of the formats.
func layerType(kind types.MediaType, inDocker bool) types.MediaType {
	for docker, oci := range ociTypes {
		switch {
		case inDocker && kind == oci:
			return docker
		case !inDocker && kind == docker:
			return oci
		}
	}
	return kind
}

// isDocker reports whether a node is in Docker's format, as one from an old docker save is.
func (n *Node) isDocker() bool {
	return n.MediaType == types.DockerManifestSchema2 || n.MediaType == types.DockerManifestList || n.id != v1.Hash{}
}

func (im *Image) hasZstd() bool {
	return slices.ContainsFunc(im.Layers, func(l *Layer) bool { return layerType(l.MediaType, false) == types.OCILayerZStd })
}

// needsOCI reports whether a place is for tools that read only OCI's format, as skopeo's and umoci's
// readers of layouts do. Where the source is such a place too, its readers evidently take what it holds.
func (s *Source) needsOCI(ref Ref) bool {
	isOCI := func(r Ref) bool { return r.Form == Layout || r.Transport == "oci-archive" }
	return isOCI(ref) && !isOCI(s.Ref)
}

// formatNotice says what is lost if a rebuilt image has left Docker's format, and else nothing.
func formatNotice(roots []*Node) string {
	for _, n := range manifests(roots...) {
		if n.isDocker() || !n.original.isDocker() {
			continue
		}
		const loss = "; podman then ignores HEALTHCHECK, SHELL and ONBUILD, and a service that takes only Docker's format refuses the image; "
		if n.Image.hasZstd() {
			return "changed from Docker's format to OCI's, since only that has zstd layers" + loss + "gzip layers keep the format"
		}
		return "changed from Docker's format to OCI's, since the readers of a layout take no other" + loss + "docker:// and docker-archive: keep the format"
	}
	return ""
}

// labels returns those of the image's config.
func (im *Image) labels() map[string]string {
	var c struct {
		Config struct{ Labels map[string]string }
	}
	json.Unmarshal(im.Config, &c) // there may be none
	return c.Config.Labels
}

// withLabels returns the image with some labels set. Its config stays as it is if it has them already.
func (im *Image) withLabels(set map[string]string) *Image {
	labels := map[string]string{}
	maps.Copy(labels, im.labels())
	maps.Copy(labels, set)
	if maps.Equal(labels, im.labels()) {
		return im
	}
	var fields, settings map[string]json.RawMessage
	json.Unmarshal(im.Config, &fields)          // it was read once
	json.Unmarshal(fields["config"], &settings) // there may be none
	if settings == nil {
		settings = map[string]json.RawMessage{}
	}
	settings["Labels"] = encode(labels)
	fields["config"] = encode(settings)
	return im.withConfig(encode(fields))
}
