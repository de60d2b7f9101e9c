package app

import "github.com/cuthin/cuthin/fatbin"

const (
	// fatVariant is the folder, and the variant, that holds every GPU's code.
	fatVariant = "fat"

	recordFile = "release.json"
	sumsFile   = "SHA256SUMS"

	// recordFormat rises only with a change that an old reader would misread.
	// New fields do not count.
	recordFormat = 1
)

// A releaseRecord is release.json. Its paths lead from its own folder, with
// forward slashes. It holds no time and nothing of the machine that wrote it.
type releaseRecord struct {
	Format    int              `json:"format"`
	Target    string           `json:"target"`
	Arch      []string         `json:"arch"`
	CUDA      string           `json:"cuda,omitempty"`
	Libraries []releaseLibrary `json:"libraries"`
	OpenCL    []releaseOpenCL  `json:"opencl,omitempty"`
}

type releaseLibrary struct {
	Name   string `json:"name"`
	Soname string `json:"soname,omitempty"`
	// Needs are the shared libraries that every variant depends on.
	Needs []string `json:"needs"`
	// ImportLibrary serves every variant of a DLL.
	ImportLibrary string           `json:"import_library,omitempty"`
	LoaderC       string           `json:"loader_c"`
	LoaderPython  string           `json:"loader_python"`
	Variants      []releaseVariant `json:"variants"` // the fat one, then one per GPU, oldest first
}

type releaseOpenCL struct {
	Name     string           `json:"name"`
	Format   string           `json:"format"`
	Variants []releaseVariant `json:"variants"`
}

type releaseVariant struct {
	Name   string `json:"name"` // "fat" or "sm_80"
	Path   string `json:"path"`
	Size   Size   `json:"size"`
	SHA256 string `json:"sha256"`
	// Serves are the known GPUs that the file's code runs on, read from the file.
	Serves []fatbin.Arch `json:"serves"`
}
