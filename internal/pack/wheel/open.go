package wheel

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/cuthin/cuthin/internal/pack/records"
	"github.com/cuthin/cuthin/internal/pack/zip"
	"github.com/cuthin/cuthin/internal/phrase"
)

// maxTotalSize is what a wheel's members may claim to inflate to.
const maxTotalSize = 64 << 30

const (
	rebuild = "download or build the wheel again"
	repack  = "download the wheel again or, if you edited it, unzip it and run `wheel pack`"
)

// Open reads the wheel in r, whose file name is file. It checks everything but
// the members' contents, which are checked as they are read.
func Open(r io.ReaderAt, size int64, file string) (*Wheel, error) {
	name, err := ParseName(file)
	if err != nil {
		return nil, err
	}
	archive, err := zip.Read(r, size)
	if err != nil {
		return nil, err
	}
	var total int64
	for _, f := range archive.Entries {
		total += f.Size
	}
	if total > maxTotalSize {
		return nil, fmt.Errorf("its members claim to inflate to more than the limit of %d GiB in all", maxTotalSize>>30)
	}
	w := &Wheel{Name: name, Files: archive.Entries, archive: archive}
	for _, step := range []func() error{w.checkPaths, w.findDistInfo, w.readRecord, w.readMetadata, w.readVariants} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	return w, nil
}

// checkPaths makes sure that each member is installed inside the target folder, at a place of its own.
func (w *Wheel) checkPaths() error {
	key := func(p string) string { return p }
	if strings.HasPrefix(w.Name.Platform, "win") {
		key = strings.ToLower
	}
	isDir := make(map[string]bool, len(w.Files))
	for _, f := range w.Files {
		p := strings.TrimSuffix(f.Name, "/")
		if err := checkPath(p); err != nil {
			return fmt.Errorf("%s: %w", phrase.Name(f.Name), err)
		}
		if dir, seen := isDir[key(p)]; seen && !(dir && f.IsDir()) {
			return fmt.Errorf("%s: appears twice, and installers differ on which one wins; %s", f.Name, rebuild)
		}
		isDir[key(p)] = f.IsDir()
	}
	for _, f := range w.Files {
		for i, c := range f.Name {
			if c != '/' {
				continue
			}
			if dir, seen := isDir[key(f.Name[:i])]; seen && !dir {
				return fmt.Errorf("%s: lies inside %s, which is a file; %s", f.Name, f.Name[:i], rebuild)
			}
		}
	}
	return nil
}

func checkPath(p string) error {
	const maxLength = 4096 // PATH_MAX on Linux
	slashed := strings.ReplaceAll(p, `\`, "/")
	hasDrive := len(p) >= 2 && p[1] == ':'
	if hasDrive || strings.HasPrefix(slashed, "/") || slices.Contains(strings.Split(slashed, "/"), "..") {
		return errors.New("the path escapes the folder that the wheel is installed in; do not install this wheel")
	}
	if !fs.ValidPath(p) || p == "." || p != slashed || len(p) > maxLength || strings.ContainsFunc(p, unicode.IsControl) {
		return errors.New("not a plain relative path, in UTF-8 and with forward slashes; " + rebuild)
	}
	return nil
}

func (w *Wheel) findDistInfo() error {
	for _, f := range w.Files {
		top, _, nested := strings.Cut(f.Name, "/")
		if !nested || !strings.HasSuffix(top, ".dist-info") || top == w.distInfo {
			continue
		}
		if w.distInfo != "" {
			return fmt.Errorf("has both %s and %s, and a wheel has one such folder; %s", w.distInfo, top, rebuild)
		}
		w.distInfo = top
	}
	if w.distInfo == "" {
		return errors.New("has no .dist-info folder, so it is not a wheel")
	}
	if !w.Name.hasStem(strings.TrimSuffix(w.distInfo, ".dist-info")) {
		return fmt.Errorf("is named for %s %s, but holds %s; give the file its original name", w.Name.Project, w.Name.Version, w.distInfo)
	}
	return nil
}

// readRecord gives each file its hash, and takes RECORD and its signatures out of Files.
func (w *Wheel) readRecord() error {
	data, err := w.readInfo("RECORD")
	if err != nil {
		return err
	}
	self := w.distInfo + "/RECORD"
	record, err := records.Parse(self, data)
	if err != nil {
		return fmt.Errorf("%s: %w; %s", self, err, repack)
	}
	rows := map[string]records.Entry{}
	for _, row := range record.Entries {
		old := rows[row.Path]
		switch {
		case row.Algorithm == "": // pip lists a .pyc that came in the wheel again, without a hash
		case old.Algorithm != "" && (old.Size != row.Size || !bytes.Equal(old.Digest, row.Digest)):
			return fmt.Errorf("%s: %q is listed twice, with different contents; %s", self, row.Path, repack)
		default:
			rows[row.Path] = row
		}
	}
	for i, f := range w.Files {
		switch {
		case f.Name == self:
			w.made = f.Modified
		case w.isOfRecord(f):
			w.Signatures = append(w.Signatures, f.Name)
		case !f.IsDir():
			if w.Files[i].Hash, err = hashIn(rows[f.Name], f); err != nil {
				return fmt.Errorf("%s: %w; %s", f.Name, err, repack)
			}
		}
		delete(rows, f.Name)
	}
	if len(rows) > 0 {
		return fmt.Errorf("%s: is in RECORD, but not in the archive; %s", phrase.Name(slices.Min(slices.Collect(maps.Keys(rows)))), repack)
	}
	w.Files = slices.DeleteFunc(slices.Clone(w.Files), w.isOfRecord)
	return nil
}

// isOfRecord reports whether a file is RECORD, or signs it.
func (w *Wheel) isOfRecord(f zip.Entry) bool {
	ending, found := strings.CutPrefix(f.Name, w.distInfo+"/RECORD")
	return found && (ending == "" || ending == ".jws" || ending == ".p7s")
}

// hashIn returns the hash that a file's row gives it.
func hashIn(row records.Entry, f zip.Entry) (string, error) {
	switch {
	case row.Algorithm == "":
		return "", errors.New("has no hash in RECORD")
	case records.Algorithms[row.Algorithm] == nil || row.Algorithm == "md5":
		return "", fmt.Errorf("RECORD hashes it with %q, and a wheel needs sha256 or better", row.Algorithm)
	case row.Size >= 0 && row.Size != f.Size:
		return "", fmt.Errorf("has %d bytes by the ZIP directory, but %d by RECORD", f.Size, row.Size)
	}
	return records.Spell(row.Algorithm, row.Digest), nil
}

func (w *Wheel) readMetadata() error {
	data, err := w.readInfo("WHEEL")
	if err != nil {
		return err
	}
	version := headers(data).get("Wheel-Version")
	if !strings.HasPrefix(version, "1.") {
		return fmt.Errorf("%s/WHEEL: Wheel-Version is %q, and this cuthin knows only 1.x", w.distInfo, version)
	}
	if data, err = w.readInfo("METADATA"); err != nil {
		return err
	}
	w.metadata = headers(data)
	project, version := w.metadata.get("Name"), w.metadata.get("Version")
	if !w.Name.is(project, version) {
		return fmt.Errorf("%s/METADATA: describes %q version %q, but the file is named for %s %s; %s",
			w.distInfo, project, version, w.Name.Project, w.Name.Version, rebuild)
	}
	return nil
}

// readInfo returns a file of the .dist-info folder.
func (w *Wheel) readInfo(name string) ([]byte, error) {
	name = w.distInfo + "/" + name
	i := w.find(name)
	if i < 0 {
		return nil, fmt.Errorf("%s: is missing; %s", name, rebuild)
	}
	data, err := readText(w.Files[i])
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return data, nil
}
