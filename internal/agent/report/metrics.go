package report

import (
	"strings"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/reason"
)

var (
	buildDesc       = desc("anyvip_build_info", "The agent's version.", "version")
	vipDesc         = desc("anyvip_vip_state", "1 for the state that a VIP is in on this node.", "advertisement", "address", "state", "reason")
	checkDesc       = desc("anyvip_check_passing", "Whether a health check passes.", "advertisement", "target")
	sessionDesc     = desc("anyvip_session_up", "Whether a BGP session is established.", "peer", "address", "interface", "reason")
	bfdDesc         = desc("anyvip_bfd_up", "Whether BFD is up, for sessions that have it on.", "peer", "address", "interface")
	routesDesc      = desc("anyvip_routes", "How many Service addresses or networks the node is ready to announce.", "advertisement")
	siblingDesc     = desc("anyvip_sibling_up", "Whether packets can be passed to a sibling.", "sibling", "reason")
	siblingVIPsDesc = desc("anyvip_sibling_announced", "How many of the VIPs that it shares with this node a sibling announces.", "sibling")
	passedDesc      = desc("anyvip_passed_packets_total", "How many packets the kernel has passed to siblings, or asked them about.", "kind")
	problemDesc     = desc("anyvip_problem", "1 for each fault of the node or of an object.", "reason", "kind", "name")
)

func desc(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, labels, nil)
}

// metrics shows the status to Prometheus, beside counts of how it changed.
type metrics struct {
	prometheus.Gatherer
	status       func() *v1alpha1.NodeStatus
	passed       func() map[string]uint64
	transitions  *prometheus.CounterVec
	sessionDrops *prometheus.CounterVec
	repairs      prometheus.Counter
	routeCounts  atomic.Pointer[map[string]int]
}

func newMetrics(status func() *v1alpha1.NodeStatus, passed func() map[string]uint64) *metrics {
	registry := prometheus.NewRegistry()
	m := &metrics{
		Gatherer: registry,
		status:   status,
		passed:   passed,
		transitions: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "anyvip_vip_transitions_total", Help: "How often an advertisement's addresses entered a state.",
		}, []string{"advertisement", "state"}),
		sessionDrops: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "anyvip_session_drops_total", Help: "How often an established session ended.",
		}, []string{"peer"}),
		repairs: prometheus.NewCounter(prometheus.CounterOpts{
			Name: "anyvip_address_repairs_total", Help: "How often a VIP was put back after something else removed it.",
		}),
	}
	registry.MustRegister(m, m.transitions, m.sessionDrops, m.repairs,
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), collectors.NewGoCollector())
	return m
}

// forget drops the counts of the objects that are in last, and no longer in status.
func (m *metrics) forget(last, status *v1alpha1.NodeStatus) {
	for name := range gone(last.VIPs, status.VIPs, func(v v1alpha1.VIPStatus) string { return v.Advertisement }) {
		for _, state := range []v1alpha1.VIPState{v1alpha1.VIPAnnounced, v1alpha1.VIPDraining, v1alpha1.VIPWithdrawn, v1alpha1.VIPLastResort} {
			m.transitions.DeleteLabelValues(name, string(state))
		}
	}
	for name := range gone(last.Sessions, status.Sessions, func(s v1alpha1.SessionStatus) string { return s.Peer }) {
		m.sessionDrops.DeleteLabelValues(name)
	}
}

func gone[T any](before, after []T, name func(T) string) map[string]bool {
	names := map[string]bool{}
	for _, item := range before {
		names[name(item)] = true
	}
	for _, item := range after {
		delete(names, name(item))
	}
	return names
}

func (m *metrics) Describe(chan<- *prometheus.Desc) {}

func (m *metrics) Collect(out chan<- prometheus.Metric) {
	status := m.status()
	if status == nil {
		return
	}
	// Addresses share checks, and a repeated series would fail the whole scrape.
	seen := map[string]bool{}
	set := func(d *prometheus.Desc, value float64, labels ...string) {
		key := d.String() + strings.Join(labels, "\x00")
		if !seen[key] {
			seen[key] = true
			out <- prometheus.MustNewConstMetric(d, prometheus.GaugeValue, value, labels...)
		}
	}
	gauge := func(d *prometheus.Desc, on bool, labels ...string) {
		if on {
			set(d, 1, labels...)
		} else {
			set(d, 0, labels...)
		}
	}
	for advertisement, count := range *m.routeCounts.Load() {
		set(routesDesc, float64(count), advertisement)
	}
	gauge(buildDesc, true, status.Version)
	for _, v := range status.VIPs {
		gauge(vipDesc, true, v.Advertisement, v.Address, string(v.State), string(v.Reason))
		for _, c := range v.Checks {
			gauge(checkDesc, c.Passing, v.Advertisement, c.Target)
		}
	}
	for _, s := range status.Sessions {
		gauge(sessionDesc, s.State == v1alpha1.SessionEstablished, s.Peer, s.Address, s.Interface, string(s.Reason))
		if s.BFD != v1alpha1.BFDOff {
			gauge(bfdDesc, s.BFD == v1alpha1.BFDUp, s.Peer, s.Address, s.Interface)
		}
	}
	for _, s := range status.Siblings.Nodes {
		gauge(siblingDesc, s.Reason == "" || s.Reason == reason.SiblingAgentSilent, s.Name, string(s.Reason))
		set(siblingVIPsDesc, float64(s.Announced), s.Name)
	}
	if why := status.Siblings.Reason; reason.IsFault(why) {
		gauge(problemDesc, true, string(why), "", "")
	}
	for kind, count := range m.passed() {
		out <- prometheus.MustNewConstMetric(passedDesc, prometheus.CounterValue, float64(count), kind)
	}
	for _, p := range status.Problems {
		gauge(problemDesc, true, string(p.Reason), p.Kind, p.Name)
	}
}
