package services

import (
	"cmp"
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"time"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/reason"
)

// worthTelling is how long an address must be held to be reported. Each is held for
// a moment, and each report is a write to the API by every node.
const worthTelling = 5 * time.Second

func (w *Worker) publish(now time.Time) {
	last := w.report.Load()
	r := &Report{Known: w.known, Stale: w.proxy.Stale, Sources: map[string]SourceReport{}, Err: w.guardErr}
	if w.proxy.Stale || !w.proxyReady() {
		r.Proxy = w.proxy.Why
	}
	relist := len(w.held) == 0 || w.reached(now, w.heldAt)
	var held map[string][]v1alpha1.HeldAddress
	if relist {
		held, w.heldAt = w.listHeld(now), now.Add(time.Second)
	}
	if len(w.held) > 0 {
		w.reached(now, w.heldAt)
	}
	for _, s := range w.in.Sources {
		v4, v6 := w.table.counts[family{s.Name, true}], w.table.counts[family{s.Name, false}]
		w.Routes.WithLabelValues(s.Name).Set(float64(v4 + v6))
		sr := last.Sources[s.Name]
		sr.Networks, sr.IPv4, sr.IPv6 = w.networksOf(s), sr.IPv4 || v4 > 0, sr.IPv6 || v6 > 0
		if relist {
			sr.Held = held[s.Name]
		}
		r.Sources[s.Name] = sr
	}
	for name := range last.Sources {
		if _, ok := r.Sources[name]; !ok {
			w.Routes.DeleteLabelValues(name)
		}
	}
	if !reflect.DeepEqual(last, r) {
		w.report.Store(r)
		w.Changed()
	}
}

// listHeld returns the first few held addresses of each source.
func (w *Worker) listHeld(now time.Time) map[string][]v1alpha1.HeldAddress {
	lists := map[string][]v1alpha1.HeldAddress{}
	for _, addr := range slices.SortedFunc(maps.Keys(w.held), netip.Addr.Compare) {
		for _, o := range w.held[addr].offers {
			if len(lists[o.Advertisement]) == v1alpha1.MaxHeld {
				continue
			}
			var why reason.Why
			if what := w.in.Taken[addr]; what != "" {
				why = reason.Because(reason.AddressConflict, "%v is %s", addr, what)
			} else if now.Sub(w.held[addr].since) >= worthTelling && w.proxyReady() {
				why = cmp.Or(w.api.gate.Why(addr), reason.Because(reason.ProxyNotReady, "the service proxy has not been asked yet"))
			} else {
				continue
			}
			lists[o.Advertisement] = append(lists[o.Advertisement], v1alpha1.HeldAddress{Address: addr.String(), Reason: why.Reason, Message: why.Message})
		}
	}
	return lists
}
