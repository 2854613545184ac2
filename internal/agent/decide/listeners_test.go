package decide

import (
	"net/netip"
	"strings"
	"testing"

	"anyvip.dev/anyvip/internal/spec"
)

func TestWhichBackendsRefuseTheVIP(t *testing.T) {
	const vip4, vip6, own = "10.200.0.1", "2001:db8::1", "10.1.0.11"
	for name, c := range map[string]struct {
		vip, checkHost string
		port           uint16
		bound          string
		refuses        bool
	}{
		"on all addresses":                  {vip: vip4, port: 6443, bound: "::"},
		"on the VIP":                        {vip: vip4, port: 6443, bound: "127.0.0.1 " + own + " " + vip4},
		"behind NAT":                        {vip: vip4, port: 80},
		"a health port on loopback":         {vip: vip4, port: 1936, bound: "127.0.0.1"},
		"an API server behind a proxy":      {vip: vip4, port: 6443, bound: "127.0.0.1"},
		"a health port on the node":         {vip: vip4, checkHost: own, port: 8080, bound: own},
		"a health port of the other family": {vip: vip6, port: 1936, bound: "0.0.0.0"},
		"on loopback and the node":          {vip: vip4, port: 8080, bound: "127.0.0.1 " + own, refuses: true},
		"an API server on the node":         {vip: vip4, checkHost: own, port: 6443, bound: own, refuses: true},
		"ingress of the other family":       {vip: vip6, port: 443, bound: "0.0.0.0", refuses: true},
	} {
		listeners := Listeners{22: {netip.IPv6Unspecified()}}
		for addr := range strings.FieldsSeq(c.bound) {
			listeners[c.port] = append(listeners[c.port], netip.MustParseAddr(addr))
		}
		host, _ := netip.ParseAddr(c.checkHost)
		checks := []spec.Check{{Host: host, Port: c.port}}
		if why := listeners.whyRefuses(netip.MustParseAddr(c.vip), checks); why.OK() == c.refuses {
			t.Errorf("%s: got %+v", name, why)
		}
		if why := listeners.whyRefuses(netip.MustParseAddr(c.vip), append(checks, spec.Check{Port: 22})); !why.OK() {
			t.Errorf("%s, with a check of the port that clients use: got %+v", name, why)
		}
	}
}
