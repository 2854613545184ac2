package bgp

import (
	"net/netip"
	"sync"

	"anyvip.dev/anyvip/internal/agent/decide"
	"anyvip.dev/anyvip/internal/wake"
)

// feedChunk bounds how many of a Feed's routes go out before a session looks at its own table again.
const feedChunk = 500

// Feed holds routes for one session that are too many to compare whole, and so
// change one by one. Any goroutine may use it. A nil Feed is empty and complete.
type Feed struct {
	changed wake.Signal

	mu       sync.Mutex
	routes   decide.Table
	unsent   map[netip.Prefix]struct{}
	complete bool
}

// NewFeed returns a Feed that holds back End-of-RIB until Complete is called.
func NewFeed() *Feed {
	return &Feed{changed: wake.New(), routes: decide.Table{}, unsent: map[netip.Prefix]struct{}{}}
}

// Change sets the given routes. A nil path removes one.
func (f *Feed) Change(routes decide.Table) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for prefix, path := range routes {
		if path.Equal(f.routes[prefix]) {
			continue
		} else if path == nil {
			delete(f.routes, prefix)
		} else {
			f.routes[prefix] = path
		}
		f.unsent[prefix] = struct{}{}
		f.changed.Send()
	}
}

// Complete says that the Feed now has all the routes that a predecessor's should give way to.
func (f *Feed) Complete() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.complete {
		f.complete = true
		f.changed.Send()
	}
}

func (f *Feed) changes() <-chan struct{} {
	if f == nil {
		return nil
	}
	return f.changed
}

// rewind makes every route count as unsent.
func (f *Feed) rewind() {
	if f == nil {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for prefix := range f.routes {
		f.unsent[prefix] = struct{}{}
	}
}

// take gives each prefix in due the Feed's path, if it has one, and adds some that
// are unsent. It reports whether the Feed is complete and wholly taken.
func (f *Feed) take(due decide.Table) (finished bool) {
	if f == nil {
		return true
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	limit := len(due) + feedChunk
	for prefix := range f.unsent {
		if len(due) == limit {
			f.changed.Send()
			break
		}
		due[prefix] = nil
		delete(f.unsent, prefix)
	}
	for prefix := range due {
		due[prefix] = f.routes[prefix]
	}
	if len(f.unsent) == 0 {
		f.unsent = map[netip.Prefix]struct{}{} // a map that was once large stays slow to range over
	}
	return f.complete && len(f.unsent) == 0
}
