package bundle

import (
	"fmt"
	"slices"

	"github.com/cuthin/cuthin/internal/pack/wheel"
	"github.com/cuthin/cuthin/internal/phrase"
)

// A FatWheel has all the input's device code, under a name of the same style as the wheels for each GPU.
// Beside variant wheels, it is the input itself.
type FatWheel struct {
	Input   string `json:"input"`
	Output  string `json:"output"`
	Project string `json:"project"`
	Version string `json:"version"`
	Size    int64  `json:"size"`
	SHA256  string `json:"sha256"`
}

// wantsFat reports whether the style publishes the fat wheel, and the input still is one.
func (w *wheeler) wantsFat(f *family) bool {
	return w.wantsPlain(f) && f.lost[fatGPU].Empty()
}

// layOutFat returns the fat wheel, and adds it to the family. It returns nil if there is to be none.
func (w *wheeler) layOutFat(f *family) (fat *wheel.Wheel, remark string, err error) {
	if !w.wantsFat(f) {
		return nil, remark, nil
	}
	withFat := *f
	withFat.gpus = append(slices.Clip(f.gpus), fatGPU)
	if fat, err = w.finish(&withFat, fatGPU, f.input); err != nil {
		return nil, remark, err
	}
	if size := fat.Archive().Size(); w.MaxSize != 0 && size > w.MaxSize {
		remark = fmt.Sprintf("the fat wheel is left out, since its %v are over the limit", phrase.Size(size))
		return nil, remark, nil
	}
	if extra := f.input.Extra(wheel.FatMark); extra != wheel.FatMark {
		remark = "the project has its own extra called fat, so the extra for the fat wheel is " + extra
	}
	*f = withFat
	return fat, remark, nil
}
