package proxy

import (
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/netip"
	"time"

	corev1 "k8s.io/api/core/v1"

	"anyvip.dev/anyvip/internal/agent/hostnet"
	"anyvip.dev/anyvip/internal/reason"
)

const (
	// healthAddress is where kube-proxy and OVN-Kubernetes report, and Cilium if told to.
	healthAddress = "127.0.0.1:10256"
	pollStarting  = 250 * time.Millisecond
	pollStarted   = time.Second
	timeout       = time.Second
	// patience is how long an address waits when there is no telling. It is well
	// above the second that kube-proxy leaves between two syncs.
	patience = 3 * time.Second
	// staleAfter lets a proxy restart, which leaves its rules in place.
	staleAfter = 15 * time.Second
)

// Cluster is what a Gate must know of the cluster.
type Cluster struct {
	// API is the ClusterIP and port of the API server.
	API netip.AddrPort
	// Routed is true if the fabric carries ClusterIPs, so that another node may answer there.
	Routed bool
}

// State describes the proxy as a whole.
type State struct {
	// Why says why no further address can get through.
	reason.Why
	// Tried is true once it is known whether the proxy has started.
	Tried bool
	// Started is true once the proxy has been seen to forward.
	Started bool
	// Netfilter is true if its rules are visible to hostnet.Translates.
	Netfilter bool
	// Stale is true if it has been failing for so long that its rules are in doubt.
	Stale bool
}

func notReady(format string, args ...any) reason.Why {
	return reason.Because(reason.ProxyNotReady, format, args...)
}

var whyUnknown = notReady("the service proxy has not been tried yet")

// proxy is what has been seen of the service proxy.
type proxy struct {
	State
	cluster  Cluster
	due      time.Time
	lastWell time.Time // of its health page; zero if it has none
}

// observe looks at the proxy if it is time to, and returns when it is next.
func (p *proxy) observe(ctx context.Context, c Cluster) (State, time.Time) {
	if c == p.cluster && time.Now().Before(p.due) {
		return p.State, p.due
	}
	p.cluster = c
	status, body := get(ctx, healthAddress)
	well := status == http.StatusOK
	if well {
		p.lastWell = time.Now()
	}
	p.Why, p.Stale = reason.Why{}, false
	if !p.Started {
		p.Why = p.starting(ctx, well && !syncing(body))
		p.Tried, p.Started = c.API.IsValid(), p.OK()
	}
	if p.Started && !well && !p.lastWell.IsZero() {
		p.Why = notReady("the service proxy's health page on %s has stopped passing", healthAddress)
		p.Stale = time.Since(p.lastWell) > staleAfter
	}
	if p.due = time.Now().Add(pollStarted); !p.OK() {
		p.due = time.Now().Add(pollStarting)
	}
	return p.State, p.due
}

// starting says why the proxy is not known to have written its first rules.
func (p *proxy) starting(ctx context.Context, vouches bool) reason.Why {
	api := p.cluster.API
	if !api.IsValid() {
		return whyUnknown
	} else if p.classify(); p.Netfilter {
		return reason.Why{}
	} else if p.cluster.Routed && !vouches {
		return notReady("the node has no rule for the ClusterIP %v, and no service proxy reports ready on %s", api, healthAddress)
	}
	// Proxies in eBPF or Open vSwitch show only in that the ClusterIP works.
	conn, err := (&net.Dialer{Timeout: timeout}).DialContext(ctx, "tcp", api.String())
	if err != nil {
		return notReady("the service proxy does not forward yet: the ClusterIP %v does not work from the node", api)
	}
	conn.Close()
	return reason.Why{}
}

// classify notices a proxy that uses netfilter.
func (p *proxy) classify() {
	if !p.Netfilter {
		p.Netfilter, _ = hostnet.Translates(p.cluster.API, false) // if there is no telling, it is as good as not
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
func (p *proxy) lacks(ctx context.Context, addr netip.Addr, t Target, waited time.Duration) reason.Why {
	if t.Health.IsValid() {
		if status, _ := get(ctx, t.Health.String()); status == http.StatusServiceUnavailable || status != http.StatusOK && waited < patience {
			return notReady("the service proxy does not report a local endpoint on the healthCheckNodePort, %d", t.Health.Port())
		}
	}
	if p.Netfilter && t.Port.Number != 0 && t.Port.Protocol != corev1.ProtocolSCTP {
		translates, err := hostnet.Translates(netip.AddrPortFrom(addr, t.Port.Number), t.Port.Protocol == corev1.ProtocolUDP)
		if !translates && (err == nil || waited < patience) {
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
