package release

import (
	"os"
	"path"
	"runtime"
)

// Every source of a library gets Python's folders on its include path. If the commands named them
// as they are, another interpreter, or the next isolated build of pip's, would change every command.
// So they name links in the build folder, and a source is compiled again only if a header that it read has changed.

// steadyFolder returns the path, under a name that is the same for every interpreter, by which commands reach one of its folders.
func (p *project) steadyFolder(name, folder string) string {
	if p.dryRun || runtime.GOOS == "windows" { // where only administrators may make links
		return folder
	}
	link := path.Join(p.BuildDir, "python", name)
	if p.pythonLinks == nil {
		p.pythonLinks = map[string]string{}
	}
	p.pythonLinks[link] = folder
	return link
}

// linkPythonFolders points the links at this interpreter's folders. The caller holds the project's lock.
func (p *project) linkPythonFolders() error {
	for link, folder := range p.pythonLinks {
		if present, _ := os.Readlink(p.shown(link)); present == folder {
			continue
		}
		if err := os.MkdirAll(p.shown(path.Dir(link)), 0o777); err != nil {
			return err
		}
		os.Remove(p.shown(link)) // if that fails, so does the next line
		if err := os.Symlink(folder, p.shown(link)); err != nil {
			return err
		}
	}
	return nil
}
