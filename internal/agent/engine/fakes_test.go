package engine

import (
	"encoding/json"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/agent/announce"
	"anyvip.dev/anyvip/internal/agent/decide"
	"anyvip.dev/anyvip/internal/agent/decide/vip"
	"anyvip.dev/anyvip/internal/agent/report"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/internal/spec"
	"anyvip.dev/anyvip/internal/spec/manifest"
	"anyvip.dev/anyvip/internal/wake"
)

var address = netip.MustParseAddr("10.200.0.1")

const manifests = `
{apiVersion: anyvip.dev/v1alpha1, kind: BGPPeer, metadata: {name: leaf}, spec: {address: 10.1.0.1, localASN: 65101}}
---
{apiVersion: anyvip.dev/v1alpha1, kind: VIPAdvertisement, metadata: {name: api}, spec: {addresses: [10.200.0.1], healthChecks: [{tcp: {port: 6443}}]}}
`

// world is all that an Engine's parts stand for, and outlasts any one Engine. It runs in a
// synctest bubble. Tests change it only through do, which keeps them apart from the loop.
type world struct {
	t *testing.T
	*Engine
	reporter    *report.Reporter
	stop, hurry chan struct{}
	ended       chan ending

	config          *decide.Config
	host            *decide.Host
	health          vip.Health
	sessionDown     bool
	gracefulRestart bool
	stalled         bool // The switch acknowledges nothing.
	kernelBusy      bool // The rules are not applied.
	agentWaits      bool
	siblings        *decide.Siblings
	// Each of these errors fails the calls that it is named for.
	addErr, applyErr, closeErr, loadErr, saveErr, passErr error

	addresses  map[netip.Addr]bool
	announced  decide.Announcements
	delivered  uint64
	probes     decide.Probes
	membership decide.Membership
	passing    decide.Passing
	files      map[string][]byte
}

type ending struct {
	handedOver bool
	err        error
}

func inWorld(t *testing.T, test func(*world)) {
	objects, err := manifest.Parse("test", strings.NewReader(manifests))
	if err != nil {
		t.Fatal(err)
	}
	synctest.Test(t, func(t *testing.T) {
		w := &world{
			t: t, gracefulRestart: true, siblings: &decide.Siblings{}, files: map[string][]byte{},
			config: &decide.Config{Config: objects.Config, PeerObjects: objects.Peers, Node: decide.Node{Name: "n1"}, Complete: true},
			host:   &decide.Host{Links: []decide.Link{{Name: "eth0", Index: 2, Up: true, Addrs: []netip.Prefix{netip.MustParsePrefix("10.1.0.11/24")}}}},
		}
		defer func() {
			if w.running() {
				close(w.hurry)
				<-w.ended
			}
		}()
		test(w)
	})
}

func (w *world) start() {
	signal := wake.New()
	w.reporter = report.New(func(*v1alpha1.NodeStatus) {}, nil, signal.Send)
	w.Engine = New(Parts{
		Wake: signal, Source: fakeSource{w}, Network: fakeNetwork{w}, Announcer: fakeAnnouncer{w}, Monitor: fakeMonitor{w},
		Services: noServices{}, Mesh: fakeMesh{w}, Passer: fakePasser{w}, Tester: noTests{}, Store: fakeStore{w}, Reporter: w.reporter,
	}, decide.Start{Now: time.Now(), Network: decide.Network{Addresses: w.addresses}})
	w.stop, w.hurry, w.ended = make(chan struct{}), make(chan struct{}), make(chan ending, 1)
	go func() {
		handedOver, err := w.Run(Signals{w.stop, w.hurry, func() bool { return w.agentWaits }})
		w.ended <- ending{handedOver, err}
	}()
	synctest.Wait()
}

func (w *world) running() bool { return w.ended != nil && len(w.ended) == 0 }

// change has the loop run f, and waits until it has acted on the outcome.
func (w *world) change(f func()) {
	w.t.Helper()
	if err := w.do(w.t.Context(), f); err != nil {
		w.t.Fatal(err)
	}
	synctest.Wait()
}

func (w *world) pass(d time.Duration) {
	if w.running() {
		w.change(func() {}) // This orders the test's reads before what the loop's timers make it write.
	}
	time.Sleep(d)
	synctest.Wait()
}

// route describes what the switch has.
func (w *world) route() string {
	intents := w.announced.Intents.Get(netip.PrefixFrom(address, 32))
	if intents == nil {
		return "none"
	}
	step := max(intents[0].Step, w.announced.HandOverStep)
	return map[announce.Step]string{announce.Normal: "normal", announce.Lengthened: "lengthened", announce.LeastPreferred: "least preferred"}[step]
}

func (w *world) want(route string, hasAddress bool, why v1alpha1.Reason) {
	w.t.Helper()
	status := w.reporter.Status().VIPs[0]
	if w.route() != route || w.addresses[address] != hasAddress || status.Reason != why {
		w.t.Fatalf("the route is %s, the addresses are %v and the status is %+v; want %s, %v and %q", w.route(), w.addresses, status, route, hasAddress, why)
	}
}

func (w *world) wantProblems(want ...v1alpha1.Reason) {
	w.t.Helper()
	var got []v1alpha1.Reason
	for _, p := range w.reporter.Status().Problems {
		got = append(got, p.Reason)
	}
	if !slices.Equal(got, want) {
		w.t.Fatalf("got the problems %v, want %v", got, want)
	}
}

type fakeSource struct{ *world }

func (f fakeSource) Config() *decide.Config     { return f.config }
func (fakeSource) Problems() []v1alpha1.Problem { return nil }

type fakeNetwork struct{ *world }

func (f fakeNetwork) Host() *decide.Host { return f.host }
func (fakeNetwork) HandOver()            {}

func (f fakeNetwork) Apply(want decide.Network) decide.Applied {
	if f.route() != "none" && !want.Addresses[address] {
		f.t.Error("the address went before its route")
	}
	applied := decide.Applied{Err: f.applyErr, Missing: map[netip.Addr]error{}}
	had := f.addresses
	f.addresses = maps.Clone(want.Addresses)
	for addr := range want.Addresses {
		if f.addErr != nil && !had[addr] {
			applied.Missing[addr] = f.addErr
			delete(f.addresses, addr)
		}
	}
	return applied
}

func (f fakeNetwork) Close() error {
	f.addresses = nil
	return f.closeErr
}

type fakeAnnouncer struct{ *world }

func (fakeAnnouncer) HandOver() {}
func (f fakeAnnouncer) Close()  { f.announced = decide.Announcements{} }

func (f fakeAnnouncer) Set(announcements decide.Announcements) {
	f.announced = announcements
	if f.route() != "none" && !f.addresses[address] {
		f.t.Error("a route went out without its address")
	}
	_, hasRules := f.passing.Static[address]
	if f.route() != "none" && f.config.Siblings.Keys != nil && (!hasRules && !f.kernelBusy || len(f.membership.Roles) == 0) {
		f.t.Error("a route went out before its rules or its greeting")
	}
	if !f.stalled && f.delivered != announcements.Revision {
		f.delivered = announcements.Revision
		f.Wake.Send()
	}
}

func (f fakeAnnouncer) Announced() decide.Announced {
	announced := decide.Announced{Sessions: map[decide.SessionID]decide.SessionState{}, Delivered: f.delivered}
	for _, s := range f.announced.Sessions {
		announced.Sessions[s.ID()] = decide.SessionState{
			Established: !f.sessionDown, Capabilities: decide.Capabilities{IPv4: true, GracefulRestart: f.gracefulRestart},
		}
	}
	return announced
}

type fakeMonitor struct{ *world }

func (f fakeMonitor) Set(probes decide.Probes) {
	if len(probes.Checks) != len(f.probes.Checks) {
		f.Wake.Send()
	}
	f.probes = probes
}

func (f fakeMonitor) Health() decide.Health {
	reasons := map[vip.Health]v1alpha1.Reason{
		vip.Pending: reason.CheckPending, vip.Unready: reason.BackendNotReady, vip.Silent: reason.BackendTimeout, vip.Refused: reason.BackendRefused,
	}
	health := decide.Health{Checks: map[spec.Check]decide.CheckResult{}}
	for check := range f.probes.Checks {
		health.Checks[check] = decide.CheckResult{Health: f.health, Why: reason.Why{Reason: reasons[f.health]}}
	}
	return health
}

func (fakeNetwork) Listeners() decide.Listeners { return nil }

// noTests is enough for a link with no Ethernet address, on which no route is tested.
type noTests struct{}

func (noTests) Set(decide.ReachTests)          {}
func (noTests) Findings() decide.ReachFindings { return decide.ReachFindings{} }

type noServices struct{}

func (noServices) Set(decide.ServiceWatch)                          {}
func (noServices) News() decide.ServiceNews                         { return decide.ServiceNews{} }
func (noServices) Recall(m *decide.RouteMemory) *decide.RouteMemory { return m }

type fakeMesh struct{ *world }

func (f fakeMesh) Set(m decide.Membership)    { f.membership = m }
func (f fakeMesh) Siblings() *decide.Siblings { return f.siblings }
func (fakeMesh) HandOver()                    {}
func (f fakeMesh) Close()                     { f.membership = decide.Membership{} }

type fakePasser struct{ *world }

func (fakePasser) HandOver() {}

func (f fakePasser) Rules() decide.Rules {
	return decide.Rules{Static: f.passing.Static, Err: f.passErr}
}

func (f fakePasser) Set(p decide.Passing) {
	if f.kernelBusy {
		return
	}
	if len(p.Static) != len(f.passing.Static) {
		f.Wake.Send()
	}
	f.passing = p
}

func (f fakePasser) Close() error {
	f.passing = decide.Passing{}
	return f.passErr
}

type fakeStore struct{ *world }

func (f fakeStore) Err() error { return f.saveErr }

func (f fakeStore) Load(name string, v any) error {
	if f.loadErr != nil || f.files[name] == nil {
		return f.loadErr
	}
	return json.Unmarshal(f.files[name], v)
}

func (f fakeStore) Save(name string, v any) {
	data, err := json.Marshal(v)
	if err != nil {
		f.t.Error(err)
	}
	if f.saveErr == nil {
		f.files[name] = data
	}
}
