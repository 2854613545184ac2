package hostnet

import (
	"fmt"
	"net/netip"
	"testing"
)

func TestCoverIsExactAndSmall(t *testing.T) {
	var addrs []netip.Addr
	for a := netip.MustParseAddr("10.0.0.255"); len(addrs) < 260; a = a.Next() {
		addrs = append(addrs, a)
	}
	addrs = append(addrs, netip.MustParseAddr("2001:db8::1"), netip.MustParseAddr("2001:db8::2"), netip.MustParseAddr("2001:db8::3"), netip.MustParseAddr("10.0.2.4"))
	const want = "[10.0.0.255/32 10.0.1.0/24 10.0.2.0/31 10.0.2.2/32 10.0.2.4/32 2001:db8::1/128 2001:db8::2/127]"
	if got := fmt.Sprint(cover(addrs)); got != want {
		t.Errorf("got %s", got)
	}
}
