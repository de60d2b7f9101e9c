package pack

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/cuthin/cuthin/internal/device/serve"
	"github.com/cuthin/cuthin/internal/spool"
)

// An Inventory is the files that unpacking a package would leave, each under one of its names.
type Inventory struct {
	// Items has those that were wanted, and those that are packages themselves.
	Items []Item
	// Files and Size count the others too.
	Files int
	Size  int64
	// Unreadable has an error for each place that could not be read.
	Unreadable []error
}

// An Item is a file of an inventory. It is lasting if it was wanted, and else has no contents.
type Item struct {
	*Member
	// Unopened is as in [UnopenedMember].
	Unopened string
	// System is the label of the file system that holds it, or nil.
	System *serve.Label

	order int
}

// A stocktaker makes an inventory.
type stocktaker struct {
	wants Wants
	spool *spool.Spool // for the wanted members of a stream
	mu    sync.Mutex
	Inventory

	// These are for a stream, in which a later member may hide any name of a file.
	tree  Tree[streamedName]
	label *serve.Label
}

type streamedName struct {
	item *Item // nil for a file that is only counted
	size int64
	// counted is shared by all of a file's names.
	counted *bool
}

// TakeInventory walks a package once. Memory follows the number of files that are wanted.
func (o *Opened) TakeInventory(ctx context.Context, wants Wants) (*Inventory, error) {
	s := &stocktaker{wants: wants}
	var workers errgroup.Group
	workers.SetLimit(Workers())
	order := 0
	err := o.Walk(ctx, func(m *Member) (err error) {
		order++
		item := Item{Member: m, System: s.label, order: order}
		switch {
		case m.Err != nil:
			s.add(nil, m.Err)
		case m.Kind == System:
			s.takeVisible()
			s.label = m.Label
		case o.Format.Single:
			item.Unopened = Unopened(m.Path, o.Head)
			s.add(&item, nil)
		case m.Lasting && m.Kind == File && m.Link == "":
			workers.Go(func() error { return s.takeLasting(ctx, item) })
		}
		if m.Lasting {
			return ctx.Err()
		}
		if s.spool == nil && m.Kind == File {
			if s.spool, err = o.NewSpool(); err != nil {
				return err
			}
		}
		return s.takeStreamed(ctx, item)
	})
	err = cmp.Or(workers.Wait(), err)
	s.takeVisible()
	slices.SortFunc(s.Items, func(a, b Item) int { return a.order - b.order })
	return &s.Inventory, err
}

// add counts a file, and keeps it if there is more to read or to say of it.
func (s *stocktaker) add(item *Item, unreadable error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if unreadable != nil {
		s.Unreadable = append(s.Unreadable, unreadable)
		return
	}
	s.Files++
	s.Size += item.Size
	if item.Open != nil || item.Unopened != "" {
		s.Items = append(s.Items, *item)
	}
}

// takeLasting leaves a wanted member for later, and so too one that cannot be read, whose fault then shows.
func (s *stocktaker) takeLasting(ctx context.Context, item Item) error {
	contents, err := item.Start(ctx)
	if err == nil {
		defer contents.Close()
		item.Unopened = UnopenedMember(item.Member, contents.Head)
		if !s.wants(item.Member, contents.Head) && contents.Drain() == nil {
			item.Open = nil
		}
	}
	s.add(&item, nil)
	return ctx.Err()
}

// takeStreamed copies a wanted member aside as it passes.
func (s *stocktaker) takeStreamed(ctx context.Context, item Item) error {
	m := item.Member
	switch m.Kind {
	case HardLink:
		// Each name has an item of its own, since any may be the one that is left.
		link := *m
		link.Kind = File
		s.tree.Add(&link, s.tree.Get(m.Link).renamed(item))
		return nil
	case Trailer:
		s.Items = append(s.Items, Item{Member: &Member{Path: m.Path}, Unopened: UnopenedMember(m, nil), order: item.order})
	}
	if m.Kind != File {
		s.tree.Add(m, nil)
		return nil
	}
	contents, err := m.Start(ctx)
	if err != nil {
		return err
	}
	name := &streamedName{size: m.Size, counted: new(bool)}
	s.tree.Add(m, name)
	m.Open = nil
	item.Unopened = UnopenedMember(m, contents.Head)
	isWanted := s.wants(m, contents.Head)
	if isWanted || item.Unopened != "" {
		name.item = &item
	}
	if !isWanted {
		return nil
	}
	if err := contents.CheckSize(); err != nil {
		return err
	}
	kept, err := s.spool.Keep(contents)
	m.Hold(kept)
	return err
}

// renamed returns the name that a hard link gives the file. n may be nil.
func (n *streamedName) renamed(link Item) *streamedName {
	if n == nil || n.item == nil {
		return n
	}
	m := *n.item.Member
	m.Name = link.Name
	m.Path = link.Path
	link.Member = &m
	link.Unopened = n.item.Unopened
	return &streamedName{item: &link, size: n.size, counted: n.counted}
}

// takeVisible adds the files that a whole stream has left.
func (s *stocktaker) takeVisible() {
	var named []*streamedName
	count := func(n *streamedName) {
		if !*n.counted {
			*n.counted = true
			s.add(cmp.Or(n.item, &Item{Member: &Member{Size: n.size}}), nil)
		}
	}
	s.tree.Each(func(n *streamedName) {
		if n.item == nil {
			count(n)
		} else {
			named = append(named, n)
		}
	})
	slices.SortFunc(named, func(a, b *streamedName) int { return a.item.order - b.item.order })
	for _, n := range named {
		count(n)
	}
	s.tree = Tree[streamedName]{}
}
