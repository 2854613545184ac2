package service

import (
	"net/netip"
	"slices"

	"anyvip.dev/anyvip/internal/spec"
)

// Scope says which advertisements may announce a Service's address. A pool that any advertisement
// names is announced only by those that name it, so that no label can move an address to another.
type Scope struct {
	pools []spec.Pool
	named map[string]bool
}

// NewScope takes all advertisements, whichever nodes they select. For an address
// that is in none of pools, the pool that the manager has recorded counts.
func NewScope(advertisements []spec.Advertisement, pools []spec.Pool) Scope {
	scope := Scope{pools: pools, named: map[string]bool{}}
	for _, adv := range advertisements {
		for _, name := range adv.Pools {
			scope.named[name] = true
		}
	}
	return scope
}

// NamesPools reports whether any advertisement names a pool.
func (scope Scope) NamesPools() bool { return len(scope.named) > 0 }

// Selects reports whether adv announces one of a Service's addresses.
func (scope Scope) Selects(adv *spec.Advertisement, s *Service, addr netip.Addr) bool {
	if adv.Services == nil || !adv.Services.Matches(s.Labels) {
		return false
	}
	pool := s.origin(addr)
	if p := spec.PoolOf(scope.pools, addr); p != nil {
		pool = p.Name
	}
	if len(adv.Pools) == 0 {
		return !scope.named[pool]
	}
	return slices.Contains(adv.Pools, pool)
}
