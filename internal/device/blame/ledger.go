// Package blame divides the stored bytes of device code among the functions,
// sources and parts that cause them.
package blame

import (
	"context"
	"io"
	"runtime"
	"slices"
	"sync"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/device/cubin"
	"github.com/cuthin/cuthin/internal/device/kernelname"
	"github.com/cuthin/cuthin/internal/device/scan"
)

// maxReaders bounds the entries that are open at once, and so the memory.
const maxReaders = 4

// A Ledger reads files. It may read several at once.
type Ledger struct {
	gpus     []fatbin.Arch
	compress bool
	readers  chan *reader

	mu        sync.Mutex
	functions map[string]*function
}

// NewLedger returns a ledger that counts the entries that gpus load, or all if there are none.
// If compress is set, it tries what compressing the uncompressed cubins would save.
func NewLedger(gpus []fatbin.Arch, compress bool) *Ledger {
	l := &Ledger{gpus: gpus, compress: compress, functions: map[string]*function{}}
	l.readers = make(chan *reader, min(runtime.GOMAXPROCS(0), maxReaders))
	for range cap(l.readers) {
		l.readers <- &reader{}
	}
	return l
}

// A Fatbin is the counted entries of one fatbin. A cubin or PTX outside any fatbin counts as one too.
type Fatbin struct {
	// Source names where it came from.
	Source  string
	Entries []Entry

	place     string // Source, less a name that was made up from a kernel
	member    string // its place in an archive
	origin    string // the source file, if that is known
	isObject  bool
	bare      bool
	linkInput bool
}

// An Entry is one that was read, or that could not be.
type Entry struct {
	fatbin.Entry
	// Err says why the entry could not be read.
	Err error

	uses []use
	// parts divides the stored size, and shared is how much of each part belongs to no function.
	parts, shared cubin.Sizes
	// compressible is what compression would save.
	compressible int64
}

// A use is a function's presence in one entry.
type use struct {
	*function
	code, size int64
	// length measures the function whatever it is called: bytes of machine code, or PTX statements.
	length int64
	// sum is a checksum of the machine code, if the name alone does not say which code it is.
	sum uint32
}

// A function is a symbol, with what its name says.
type function struct {
	symbol, stable, template string
	// ambiguous is set if two source files may each mean their own code by the name.
	ambiguous bool
	demangled string
}

// name demangles when first asked, which is slow.
func (f *function) name() string {
	if f.demangled == "" {
		f.demangled = kernelname.Demangle(f.stable)
	}
	return f.demangled
}

func (l *Ledger) function(found cubin.Function) *function {
	l.mu.Lock()
	defer l.mu.Unlock()
	f := l.functions[string(found.Name)]
	if f == nil {
		f = &function{symbol: string(found.Name)}
		var private, isTemplate bool
		f.stable, private = kernelname.Stable(f.symbol)
		f.template, isTemplate = kernelname.Template(f.stable, found.Kernel)
		f.ambiguous = private || !isTemplate
		l.functions[f.symbol] = f
	}
	return f
}

// Read reads the entries of a scanned file. Give the result to [NameSources].
func (l *Ledger) Read(ctx context.Context, f *scan.File) ([]*Fatbin, error) {
	var all []*Fatbin
	var running sync.WaitGroup
	start := func(r io.ReaderAt, c *Fatbin, entries []fatbin.Entry) {
		c.Entries = l.counted(entries)
		if len(c.Entries) > 0 {
			all = append(all, c)
		}
		for i := 0; i < len(c.Entries) && ctx.Err() == nil; i++ {
			free := <-l.readers
			running.Go(func() {
				c.Entries[i].Err = free.read(l, r, &c.Entries[i], c.bare)
				l.readers <- free
			})
		}
	}
	eachMember(f, "", func(member string, leaf *scan.File) {
		if leaf.Bare != nil {
			start(leaf.R, &Fatbin{member: member, isObject: true, bare: true}, []fatbin.Entry{*leaf.Bare})
		}
		origins := originsIn(leaf)
		for region, c := range leaf.Fatbins() {
			start(leaf.R, &Fatbin{member: member, origin: origins[c], isObject: !leaf.Linked(), linkInput: region.Role == scan.Relocatable}, c.Entries)
		}
	})
	for _, array := range f.Unthinned.Arrays {
		start(array.R, &Fatbin{origin: "(cubins embedded as arrays)", bare: true}, []fatbin.Entry{*array.Bare})
	}
	for _, entry := range slices.Concat(f.Unthinned.Offloaded...) {
		start(entry.File.R, &Fatbin{origin: "(Clang's offload packages)", bare: entry.File.Bare != nil}, []fatbin.Entry{entry.Entry})
	}
	running.Wait()
	return all, ctx.Err()
}

// eachMember visits a file or, for an archive, each file in it.
func eachMember(f *scan.File, name string, visit func(member string, leaf *scan.File)) {
	if f.Archive == nil {
		visit(name, f)
	}
	for _, m := range f.Members {
		eachMember(m.File, join(name, m.Name), visit)
	}
}

func (l *Ledger) counted(all []fatbin.Entry) (entries []Entry) {
	loaded := make([]bool, len(all))
	for _, gpu := range l.gpus {
		for _, i := range fatbin.Loads(all, gpu) {
			loaded[i] = true
		}
	}
	for i, e := range all {
		if loaded[i] || len(l.gpus) == 0 {
			entries = append(entries, Entry{Entry: e})
		}
	}
	return entries
}
