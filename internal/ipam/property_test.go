package ipam

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/labels"

	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/internal/service"
	"anyvip.dev/anyvip/internal/spec"
)

// world is an API, a manager whose cache lags, and writes that are slow, lost or
// cut off by a crash.
type world struct {
	*testing.T
	*rand.Rand
	names   []string
	version int
	api     map[string]*corev1.Service
	history map[string][]*corev1.Service // what the cache has yet to show, from its present version on
	// edited Services may move, for their own spec has changed since they were last content.
	edited   map[string]bool
	inFlight []write

	env    Environment
	ledger *Ledger
}

type write struct {
	name string
	svc  *corev1.Service
	env  Environment
}

var static = netip.MustParseAddr("10.0.0.1")

func oneOf[T any](w *world, choices ...T) T { return choices[w.IntN(len(choices))] }

func (w *world) store(name string, svc *corev1.Service) {
	w.version++
	if svc == nil {
		delete(w.api, name)
	} else {
		svc.ResourceVersion, w.api[name] = fmt.Sprint(w.version), svc
	}
	w.history[name] = append(w.history[name], svc)
}

func (w *world) editService() {
	name := oneOf(w, w.names...)
	svc := newService(fmt.Sprint(name, " port=", 80+w.IntN(3), oneOf(w, "", "", "", " dual=Require", " dual=Prefer", " v6"),
		oneOf(w, "", "", " share=x"), oneOf(w, "", "", "", " pool=p", " pool=q", fmt.Sprintf(" addresses=10.0.%d.%d", w.IntN(2), w.IntN(4)))))
	if old := w.api[name]; old != nil {
		svc.Status = *old.Status.DeepCopy()
	}
	w.edited[name] = true
	w.store(name, svc)
}

func (w *world) editPools() {
	first, second := "10.0.0.0/30", "10.0.1.0/30"
	if w.IntN(2) == 0 {
		first, second = second, first
	}
	pools := []spec.Pool{pool("p", oneOf(w, "", "a"), true, first, "2001:db8::/126"), pool("q", oneOf(w, "", "b"), w.IntN(2) == 0, second)}
	w.env = Environment{Pools: pools[:oneOf(w, 0, 1, 2, 2, 2)], Reserved: map[netip.Addr]Reservation{static: {"a static VIP", true}}}
}

// crash ends the manager. Its writes have landed or never will by the time another leads.
func (w *world) crash() {
	for len(w.inFlight) > 0 {
		w.finishWrite(w.IntN(2) == 0)
	}
	w.ledger = newLedger()
	for _, name := range slices.Sorted(maps.Keys(w.api)) {
		w.ledger.Observe(w.api[name])
	}
}

func (w *world) reconcile(name string) {
	svc := w.history[name][0]
	if svc == nil {
		svc = w.api[name]
		if svc == nil {
			w.ledger.Forget(nameOf(newService(name)))
			return
		}
	}
	if latest, _ := w.ledger.Observe(svc); !latest {
		return
	}
	w.ledger.Environment = w.env
	updated := svc.DeepCopy()
	w.ledger.Decide(nameOf(svc)).Write(updated)
	if !equality.Semantic.DeepEqual(svc.Status, updated.Status) {
		w.inFlight = append(w.inFlight, write{name, updated, w.env})
	}
}

func (w *world) finishWrite(lands bool) {
	i := w.IntN(len(w.inFlight))
	next := w.inFlight[i]
	w.inFlight = slices.Delete(w.inFlight, i, i+1)
	old := w.api[next.name]
	if !lands || old == nil || old.ResourceVersion != next.svc.ResourceVersion {
		return
	}
	before, after := service.Granted(old), service.Granted(next.svc)
	if lost := without(before.Addresses, after.Addresses); len(lost) > 0 && !w.edited[next.name] {
		w.Fatalf("%s lost %v with no edit of its own: %+v", next.name, lost, next.svc)
	}
	for _, addr := range without(after.Addresses, before.Addresses) {
		if p := spec.PoolOf(next.env.Pools, addr); p == nil || !p.Namespaces.Matches(labels.Set{"name": old.Namespace}) || addr == static {
			w.Fatalf("%s was given %v, which is not open to it", next.name, addr)
		}
		for name, other := range w.api {
			// A Service's edit may end a sharing that the manager has just acted on.
			if name != next.name && slices.Contains(service.Granted(other).Addresses, addr) &&
				(other.Namespace != old.Namespace || readRequest(old).share == "" || readRequest(other).share == "" && !w.edited[name]) {
				w.Fatalf("%s was given %v, which %s has", next.name, addr, name)
			}
		}
	}
	w.store(next.name, next.svc)
}

// converge runs a healthy manager until it has nothing to write, and checks the outcome.
func (w *world) converge() {
	for round := 0; ; round++ {
		version := w.version
		for len(w.inFlight) > 0 {
			w.finishWrite(true)
		}
		for range 2 { // the second time, all have been seen
			for _, name := range w.names {
				w.history[name] = w.history[name][len(w.history[name])-1:]
				w.reconcile(name)
				if len(w.inFlight) > 0 {
					w.finishWrite(true)
				}
			}
		}
		if w.version == version {
			break
		} else if round == 20 {
			w.Fatal("the manager keeps writing")
		}
	}
	holders := map[netip.Addr]*corev1.Service{}
	for name, svc := range w.api {
		g := service.Granted(svc)
		for _, addr := range g.Addresses {
			// One that has stopped sharing keeps the address, with a warning, until it can have another.
			other := holders[addr]
			if other != nil && (other.Namespace != svc.Namespace ||
				!readRequest(svc).agreesWith(readRequest(other), addr) && g.Fault.OK() && service.Granted(other).Fault.OK()) {
				w.Fatalf("%s and %s both have %v", name, other.Name, addr)
			}
			holders[addr] = svc
		}
		if g.Addresses == nil && g.Fault.OK() {
			w.Fatalf("%s has neither an address nor a reason", name)
		}
		r := readRequest(svc)
		w.edited[name] = r.pool != g.Pool || r.share != g.Share || len(without(slices.Collect(maps.Values(r.addresses)), g.Addresses)) > 0 || g.Fault.Reason == reason.InvalidRequest
	}
	if leaked := without(slices.Collect(maps.Keys(w.ledger.holders)), slices.Collect(maps.Keys(holders))); len(leaked) > 0 {
		// Only a promise on a Service's present version can be outstanding.
		for _, addr := range leaked {
			if !slices.Contains(w.ledger.holders[addr][0].pending, addr) {
				w.Fatalf("%v is leaked", addr)
			}
		}
	}
}

func TestNoAddressIsGivenTwiceOrMoves(t *testing.T) {
	for seed := range uint64(150) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			w := &world{
				T: t, Rand: rand.New(rand.NewPCG(seed, 0)), names: []string{"a/1", "a/2", "a/3", "a/4", "b/1", "b/2", "b/3"},
				api: map[string]*corev1.Service{}, history: map[string][]*corev1.Service{}, edited: map[string]bool{},
			}
			for _, name := range w.names {
				w.store(name, nil)
			}
			w.editPools()
			w.crash()
			for range 600 {
				switch name, dice := oneOf(w, w.names...), w.IntN(100); {
				case dice < 8:
					w.editService()
				case dice < 10:
					w.store(name, nil)
				case dice < 13:
					w.editPools()
				case dice < 17:
					w.crash()
				case dice < 19:
					w.converge()
				case dice < 45:
					w.history[name] = w.history[name][min(1, len(w.history[name])-1):]
				case dice < 80:
					w.reconcile(name)
				case len(w.inFlight) > 0:
					w.finishWrite(w.IntN(4) > 0)
				}
			}
			w.converge()
		})
	}
}
