//go:build unix

package e2e

import (
	"archive/tar"
	"archive/zip"
	"io"
	"io/fs"
	"strings"
	"testing"
)

func TestVerifyComparesTarHeaders(t *testing.T) {
	t.Parallel()
	members := []tarMember{tarFile("k.fatbin", newImageRig(t).fixture("family.fatbin")), tarFile("x", "text")}
	for name, change := range map[string]func(*tar.Header){
		"a name that climbs": func(h *tar.Header) { h.Name = "../../" + h.Name },
		"an absolute name":   func(h *tar.Header) { h.Name = "/" + h.Name },
		"owner":              func(h *tar.Header) { h.Uid = 1234 },
		"group's name":       func(h *tar.Header) { h.Gname = "video" },
		"setuid":             func(h *tar.Header) { h.Mode |= 0o4000 },
		"attribute":          func(h *tar.Header) { h.PAXRecords = map[string]string{"SCHILY.xattr.user.x": "1"} },
	} {
		for i, member := range members {
			t.Run(name+"/"+member.Name, func(t *testing.T) {
				r := newImageRig(t)
				changed := []tarMember{members[0], members[1]}
				change(&changed[i].Header)
				for side, archive := range map[string]string{"a": tarOf(t, members...), "b": tarOf(t, changed...)} {
					r.write(side+".tar", archive)
					image := r.layout(side)
					image.tag(image.image("amd64", "", archive))
				}
				for _, ending := range []string{".tar", ""} {
					r.cuthin(0, "verify a"+ending+" a"+ending+" --arch 80")
					r.says(r.cuthin(1, "verify a"+ending+" b"+ending+" --arch 80").Stdout, member.Name)
				}
			})
		}
	}
}

func TestVerifyComparesZIPHeaders(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(*zip.FileHeader){
		"a name that climbs": func(h *zip.FileHeader) { h.Name = "../../" + h.Name },
		"an absolute name":   func(h *zip.FileHeader) { h.Name = "/" + h.Name },
		"setuid":             func(h *zip.FileHeader) { h.SetMode(0o755 | fs.ModeSetuid) },
		"writable by all":    func(h *zip.FileHeader) { h.SetMode(0o777) },
		"a link":             func(h *zip.FileHeader) { h.SetMode(0o755 | fs.ModeSymlink) },
	} {
		t.Run(name, func(t *testing.T) {
			r := newImageRig(t)
			for path, change := range map[string]func(*zip.FileHeader){"a.zip": func(*zip.FileHeader) {}, "b.zip": change} {
				var out strings.Builder
				archive := zip.NewWriter(&out)
				r.addToZIP(archive, fileSet{"k.fatbin": {Data: r.fixture("family.fatbin")}})
				header := &zip.FileHeader{Name: "tool"}
				header.SetMode(0o755)
				change(header)
				member, err := archive.CreateHeader(header)
				r.must(err)
				_, err = io.WriteString(member, "text")
				r.must(err)
				r.must(archive.Close())
				r.write(path, out.String())
			}
			r.cuthin(0, "verify a.zip a.zip --arch 80")
			result := r.cuthin(1, "verify a.zip b.zip --arch 80")
			r.says(result.Stdout+result.Stderr, "tool")
		})
	}
}
