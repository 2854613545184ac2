package services

import (
	"net/netip"
	"slices"
	"time"

	"anyvip.dev/anyvip/internal/agent/services/proxy"
)

// otherProxy is the label of a Service that kube-proxy leaves to some other proxy.
const otherProxy = "service.kubernetes.io/service-proxy-name"

// held is an address whose Services would let the node announce it.
type held struct {
	offers []offer
	since  time.Time
}

// touchAll marks every address that has a Service, a route or a wait.
func (w *Worker) touchAll(dirty map[netip.Addr]bool) {
	for addr := range w.api.catalog.byAddress {
		dirty[addr] = true
	}
	for addr := range w.memory.Services {
		dirty[addr] = true
	}
	for addr := range w.held {
		dirty[addr] = true
	}
	for prefix := range w.table.offers {
		if w.networks[prefix] == nil {
			dirty[prefix.Addr()] = true
		}
	}
}

// placeServices brings the routes of the dirty addresses up to date.
func (w *Worker) placeServices(now time.Time, dirty map[netip.Addr]bool) {
	if gate := w.api.gate; gate != nil {
		for _, addr := range gate.Passed() {
			if h, ok := w.held[addr]; ok && w.in.Taken[addr] == "" {
				delete(w.held, addr)
				w.table.set(single(addr), h.offers)
			}
		}
	}
	listed := w.api.catalog.listed()
	for addr := range dirty {
		if w.networks[single(addr)] != nil {
			continue
		} else if listed {
			w.placeService(now, addr)
		} else {
			w.inherit(addr)
		}
	}
}

// inherit announces what the predecessor did, if the API is out of reach.
func (w *Worker) inherit(addr netip.Addr) {
	w.release(addr)
	delete(w.expiries, addr)
	w.table.set(single(addr), slices.DeleteFunc(slices.Clone(w.memory.Services[addr]), func(o offer) bool {
		return !w.trusting || w.in.Taken[addr] != "" ||
			!slices.ContainsFunc(w.in.Sources, func(s Source) bool { return s.Name == o.Advertisement && s.Services != nil })
	}))
}

func (w *Worker) placeService(now time.Time, addr netip.Addr) {
	had := w.table.offers[single(addr)]
	v := w.api.catalog.judge(now, addr, w.Node, w.in.Sources, had)
	if delete(w.expiries, addr); !v.until.IsZero() {
		w.expiries[addr] = v.until
		w.reached(now, v.until)
	}
	// A route that stands needs no new word from the proxy.
	forwarded := had != nil || w.memory.Services[addr] != nil
	delete(w.memory.Services, addr)
	if v.offers == nil || forwarded && w.in.Taken[addr] == "" {
		w.release(addr)
		w.table.set(single(addr), v.offers)
		return
	}

	w.table.set(single(addr), nil)
	h, ok := w.held[addr]
	if h.offers = v.offers; !ok {
		h.since = now
	}
	if w.held[addr] = h; w.in.Taken[addr] != "" {
		w.api.gate.Forget(addr)
		return
	}
	var target proxy.Target
	if !v.service.Labels.Has(otherProxy) {
		target.Port = v.service.Port
	}
	if v.service.HealthPort != 0 {
		target.Health = netip.AddrPortFrom(w.in.NodeIP, v.service.HealthPort)
	}
	w.api.gate.Await(addr, target)
}

func (w *Worker) release(addr netip.Addr) {
	if _, ok := w.held[addr]; ok && w.api.gate != nil {
		w.api.gate.Forget(addr)
	}
	delete(w.held, addr)
}
