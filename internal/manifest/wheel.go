package manifest

// Wheel is the [wheel] table.
type Wheel struct{}

func (w *Wheel) check() error { return nil }
