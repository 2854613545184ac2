package services

import (
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/netip"
	"time"

	corev1 "k8s.io/api/core/v1"

	"anyvip.dev/anyvip/internal/agent/decide"
	"anyvip.dev/anyvip/internal/agent/hostnet"
	"anyvip.dev/anyvip/internal/reason"
)

const (
	// healthAddress is where kube-proxy and OVN-Kubernetes report, and Cilium if told to.
	healthAddress = "127.0.0.1:10256"
	pollStarting  = 250 * time.Millisecond
	pollStarted   = time.Second
	timeout       = time.Second
	// blindWait is how long an address waits when there is no telling. It is well
	// above the second that kube-proxy leaves between two syncs.
	blindWait = 3 * time.Second
	// staleAfter lets a proxy restart, which leaves its rules in place.
	staleAfter = 15 * time.Second
)

// cluster is what must be known to tell whether the proxy has started.
type cluster struct {
	// api is the ClusterIP and port of the API server.
	api netip.AddrPort
	// routed is true if the fabric carries ClusterIPs, so that another node may answer there.
	routed bool
}

func notReady(format string, args ...any) reason.Why {
	return reason.Because(reason.ProxyNotReady, format, args...)
}

var whyUntried = notReady("the service proxy has not been tried yet")

// proxy is what has been seen of the node's service proxy, whichever proxy that is. Their health
// pages do not say enough: kube-proxy's passes while it starts, and says nothing of one Service.
type proxy struct {
	decide.ProxyState
	cluster    cluster
	due        time.Time
	lastPassed time.Time // of its health page; zero if it has none
	// recognized is true while the proxy that was seen to forward is taken to be the present one.
	recognized bool
	// bypassed is true if netfilter has the rules of a former proxy. It may next be tested at bypassDue.
	bypassed  bool
	bypassDue time.Time
}

// observe probes the proxy if it is time to, and returns when to call it again.
func (p *proxy) observe(ctx context.Context, c cluster, awaited map[netip.Addr]decide.ProxyTarget) time.Time {
	if c == p.cluster && time.Now().Before(p.due) {
		return p.due
	}
	p.cluster = c
	status, body := get(ctx, healthAddress)
	passes := status == http.StatusOK
	removed := (len(awaited) > 0 || !passes) && p.rulesAreGone()
	if !removed && !passes && (p.Stale || anyOverdue(awaited)) && p.rulesAreBypassed(ctx) {
		removed, p.bypassed = true, true
	}
	if removed {
		// The proxy has been removed. Whatever replaces it may have neither netfilter rules nor a health page.
		p.Canary, p.lastPassed, p.recognized = netip.AddrPort{}, time.Time{}, false
	}
	if passes {
		p.lastPassed, p.bypassed = time.Now(), false
	}
	p.Why, p.Stale = reason.Why{}, false
	if !p.recognized {
		p.Why = p.starting(ctx, passes && !syncing(body))
		p.Tried, p.recognized = c.api.IsValid(), p.OK()
		p.Stale = p.Started && !p.recognized
		p.Started = p.Started || p.recognized
	}
	if p.recognized && !passes && !p.lastPassed.IsZero() {
		p.Why = notReady("the service proxy's health page on %s has stopped passing", healthAddress)
		p.Stale = time.Since(p.lastPassed) > staleAfter
	}
	p.due = time.Now().Add(pollStarted)
	if !p.OK() {
		p.due = time.Now().Add(pollStarting)
	}
	return p.due
}

// starting says why the proxy is not known to have written its first rules.
func (p *proxy) starting(ctx context.Context, reportsReady bool) reason.Why {
	api := p.cluster.api
	if !api.IsValid() {
		return whyUntried
	}
	p.classify()
	if p.Canary.IsValid() {
		return reason.Why{}
	}
	if p.cluster.routed && !reportsReady {
		return notReady("the node has no rule for the ClusterIP %v, and no service proxy reports ready on %s", api, healthAddress)
	}
	// Proxies in eBPF or Open vSwitch show only in that the ClusterIP works.
	conn, err := dial(ctx, api)
	if err != nil {
		return notReady("the service proxy does not forward yet: the ClusterIP %v does not work from the node", api)
	}
	conn.Close()
	return reason.Why{}
}

// rulesAreGone reports whether a proxy that used netfilter no longer has its rule for the API.
// It takes several tries, since conntrack may remember the port of one from before there were rules.
func (p *proxy) rulesAreGone() bool {
	if !p.Canary.IsValid() {
		return false
	}
	for range 3 {
		if translates, err := hostnet.Translates(p.Canary, false); translates || err != nil {
			return false
		}
	}
	return true
}

func anyOverdue(awaited map[netip.Addr]decide.ProxyTarget) bool {
	for _, target := range awaited {
		if time.Since(target.Since) > staleAfter {
			return true
		}
	}
	return false
}

// rulesAreBypassed reports whether another proxy takes connections before the rules of a former one see them, as
// one in eBPF does at the socket. The API server logs each such connection, so they are rare.
func (p *proxy) rulesAreBypassed(ctx context.Context) bool {
	if !p.Canary.IsValid() || time.Now().Before(p.bypassDue) {
		return false
	}
	p.bypassDue = time.Now().Add(staleAfter)
	conn, err := dial(ctx, p.Canary)
	if err != nil {
		return false
	}
	defer conn.Close()
	return hostnet.IsUntracked(conn.LocalAddr().(*net.TCPAddr).AddrPort(), p.Canary)
}

func dial(ctx context.Context, to netip.AddrPort) (net.Conn, error) {
	return (&net.Dialer{Timeout: timeout}).DialContext(ctx, "tcp", to.String())
}

// classify notices a proxy that uses netfilter.
func (p *proxy) classify() {
	if p.Canary.IsValid() || p.bypassed {
		return
	}
	// If there is no telling, it counts as another kind of proxy.
	if translates, _ := hostnet.Translates(p.cluster.api, false); translates {
		p.Canary = p.cluster.api
	}
}

// syncing recognizes the health page of a kube-proxy that has not synced any IP family yet.
func syncing(page []byte) bool {
	var h struct {
		Healthy *bool
		Status  map[string]any
	}
	return json.Unmarshal(page, &h) == nil && h.Healthy != nil && len(h.Status) == 0
}

// lacks says what the proxy has yet to do for an address that has waited so long.
func (p *proxy) lacks(ctx context.Context, addr netip.Addr, t decide.ProxyTarget, waited time.Duration) reason.Why {
	if t.Health.IsValid() {
		if status, _ := get(ctx, t.Health.String()); status == http.StatusServiceUnavailable || status != http.StatusOK && waited < blindWait {
			return notReady("the service proxy does not report a local endpoint on the healthCheckNodePort, %d", t.Health.Port())
		}
	}
	if p.Canary.IsValid() && t.Port.Number != 0 && t.Port.Protocol != corev1.ProtocolSCTP {
		translates, err := hostnet.Translates(netip.AddrPortFrom(addr, t.Port.Number), t.Port.Protocol == corev1.ProtocolUDP)
		if !translates && (err == nil || waited < blindWait) {
			return notReady("the service proxy has no rule that forwards port %d/%s yet", t.Port.Number, t.Port.Protocol)
		}
	}
	return reason.Why{}
}

var client = &http.Client{
	Timeout:       timeout,
	Transport:     &http.Transport{DisableKeepAlives: true},
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// get fetches a health page. The status is 0 if there is no answer.
func get(ctx context.Context, address string) (status int, body []byte) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+"/healthz", nil)
	if err != nil {
		return 0, nil
	}
	response, err := client.Do(request)
	if err != nil {
		return 0, nil
	}
	defer response.Body.Close()
	body, _ = io.ReadAll(io.LimitReader(response.Body, 4096)) // the status is what counts
	return response.StatusCode, body
}
