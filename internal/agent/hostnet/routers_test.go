package hostnet

import (
	"net/netip"
	"slices"
	"testing"
	"time"
)

func TestRouterChoice(t *testing.T) {
	blank := append([]byte{134}, make([]byte, 15)...)
	full, solicitation := slices.Concat(blank[:4], []byte{64}, blank[5:]), []byte{133, 0, 0, 0, 0, 0, 0, 0}
	oddOption, emptyOption := slices.Concat(blank, []byte{31, 1, 9, 9, 9, 9, 9, 9}), slices.Concat(full, make([]byte, 8))
	var c routerChoice
	now := time.Unix(1e9, 0)
	for _, step := range []struct {
		name, from string
		messages   [][]byte
		want       string
	}{
		{"another node", "fe80::a", [][]byte{blank, solicitation}, "invalid IP"},
		{"invalid advertisements", "fe80::b", [][]byte{full[:15], emptyOption, nil}, "invalid IP"},
		{"a router that sends blank ones", "fe80::1", [][]byte{oddOption}, "fe80::1"},
		{"a second of that kind", "fe80::2", [][]byte{blank}, "fe80::1"},
		{"one that is surely a router", "fe80::3", [][]byte{full}, "fe80::3"},
		{"a second of that kind", "fe80::4", [][]byte{full}, "fe80::3"},
	} {
		for _, message := range step.messages {
			c.hear(now, netip.MustParseAddr(step.from), message)
		}
		now = now.Add(nodeWindow)
		if c.settle(now); c.router.String() != step.want {
			t.Errorf("after %s: %v", step.name, c.router)
		}
	}
	if c.hear(now.Add(routerTimeout), netip.MustParseAddr("fe80::4"), full); c.router.String() != "fe80::4" {
		t.Errorf("a silent router stays: %v", c.router)
	}
}
