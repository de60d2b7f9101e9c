package conda

import (
	"cmp"
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"github.com/cuthin/cuthin/internal/pack"
	"github.com/cuthin/cuthin/internal/pack/records"
	"github.com/cuthin/cuthin/internal/safefile"
	"github.com/cuthin/cuthin/internal/splice"
)

const repodataFile = "repodata.json"

// derivedFiles are what indexers make from repodata.json. A client reads them in its place, if they are there.
var derivedFiles = []string{
	"repodata.json.zst", "repodata.json.bz2", "repodata.jlap", "repodata_shards.msgpack.zst",
	"current_repodata.json", "current_repodata.json.zst", "current_repodata.json.bz2",
}

// A channel is a folder that conda installs from. It has a subdir for each platform, in which repodata.json lists the packages.
type channel struct{ folder, subdir string }

func (c channel) pathOf(x index) string { return filepath.Join(c.folder, c.subdir, x.stem()+ending) }

// A release is a package that is to go in a channel.
type release struct {
	path, sha256 string
	// entry is what repodata.json is to say of it.
	entry map[string]any
	write func(context.Context) error
}

// newRelease describes a package. It refuses one that could not be published, so that no other is published without it.
func (c channel) newRelease(ctx context.Context, x index, contents *splice.Plan, write func(context.Context) error) (*release, error) {
	sums, err := records.SumsOf(pack.Stream(ctx, contents, contents.Size()), "md5", "sha256")
	if err != nil {
		return nil, err
	}
	r := &release{path: c.pathOf(x), sha256: hex.EncodeToString(sums.Digests["sha256"]), entry: maps.Clone(x.fields), write: write}
	r.entry["md5"] = hex.EncodeToString(sums.Digests["md5"])
	r.entry["sha256"] = r.sha256
	r.entry["size"] = sums.Size
	if c.folder == "" { // a dry run
		return r, nil
	}
	list, err := c.readRepodata(c.subdir)
	if err == nil {
		_, err = r.isStored(list)
	}
	return r, err
}

// isStored reports whether the package's file is in the channel. Other bytes under its name are an error, since clients have cached those.
func (r *release) isStored(list *repodata) (bool, error) {
	var listed struct{ SHA256 string }
	json.Unmarshal(list.packages[filepath.Base(r.path)], &listed) // with no entry, there is no hash
	sum, err := safefile.SumFile(r.path)
	if err == nil && hex.EncodeToString(sum[:]) != r.sha256 || cmp.Or(listed.SHA256, r.sha256) != r.sha256 {
		return false, fmt.Errorf("%s is published with other contents, and is never replaced; raise the build number, or use another channel", r.path)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

// publish writes some packages, and then lists them. Its notices go in d.
func (c channel) publish(ctx context.Context, d *pack.Draft, releases []*release) error {
	if err := os.MkdirAll(c.folder, 0o777); err != nil {
		return safefile.Explain(c.folder, err)
	}
	lock := flock.New(filepath.Join(c.folder, ".lock"), flock.SetPermissions(0o666))
	if _, err := lock.TryLockContext(ctx, 20*time.Millisecond); err != nil {
		return fmt.Errorf("locking the channel %s: %w", c.folder, err)
	}
	defer lock.Unlock()

	list, err := c.readRepodata(c.subdir)
	if err != nil {
		return err
	}
	count := len(list.packages)
	for _, r := range releases {
		isStored, err := r.isStored(list)
		if err == nil && !isStored {
			err = r.write(ctx)
		}
		if name := filepath.Base(r.path); err == nil && list.packages[name] == nil { // an entry that is there may have been patched
			list.packages[name], err = encode(r.entry)
		}
		if err != nil {
			return err
		}
	}
	if len(list.packages) > count {
		if err := list.write(ctx, d); err != nil {
			return err
		}
	}
	// Clients know a channel by this file.
	noarch, err := c.readRepodata("noarch")
	if err != nil || noarch.old != nil {
		return err
	}
	return noarch.write(ctx, d)
}

// A repodata is the list of one subdir's packages.
type repodata struct {
	path string
	// old is nil if the file does not exist.
	old              fs.FileInfo
	fields, packages map[string]json.RawMessage
}

func (c channel) readRepodata(subdir string) (*repodata, error) {
	list := &repodata{path: filepath.Join(c.folder, subdir, repodataFile)}
	list.old, _ = os.Stat(list.path) // reading it tells why not
	text, err := os.ReadFile(list.path)
	if errors.Is(err, fs.ErrNotExist) {
		text = fmt.Appendf(nil, `{"info": {"subdir": %q}, "packages": {}, "repodata_version": 1}`, subdir)
	} else if err != nil {
		return nil, err
	}
	err = json.Unmarshal([]byte(safefile.Text(text)), &list.fields)
	if packages := list.fields["packages.conda"]; err == nil && packages != nil {
		err = json.Unmarshal(packages, &list.packages)
	}
	if err != nil || list.fields == nil {
		return nil, fmt.Errorf("%s is no list of packages (%v); index the channel again, or use another", list.path, cmp.Or(err, errors.New("it is null")))
	}
	if list.packages == nil {
		list.packages = map[string]json.RawMessage{}
	}
	return list, nil
}

// write replaces the file. It first removes those that would hide the change.
func (list *repodata) write(ctx context.Context, d *pack.Draft) (err error) {
	if list.fields["packages.conda"], err = encode(list.packages); err != nil {
		return err
	}
	text, err := encode(list.fields)
	if err != nil {
		return err
	}
	for _, name := range derivedFiles {
		path := filepath.Join(filepath.Dir(list.path), name)
		if err := os.Remove(path); err == nil {
			d.Say(path, "removed, since it does not list the new packages; the channel's indexer makes it again")
		} else if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	dst := safefile.File{Path: list.path, Sync: true}
	if list.old != nil {
		dst = safefile.Replacing(safefile.RealPath(list.path), list.old)
	}
	return dst.Write(ctx, func(f *os.File) error {
		_, err := f.Write(text)
		return err
	})
}
