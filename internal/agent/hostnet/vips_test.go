package hostnet

import (
	"math/rand/v2"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"testing"

	"anyvip.dev/anyvip/test/lab"
)

// describe prints all that Set and Clear may touch, in a fixed order and without link indexes.
func describe(h *lab.Host) string {
	text := h.Run("ip", "-o", "address") + h.Run("ip", "route", "show", "table", "all") + h.Run("sysctl", "-a", "-r", `eth0\.arp_(ignore|announce)`)
	lines := strings.Split(regexp.MustCompile(`(?m)^\d+: |^multicast .*\n`).ReplaceAllString(text, ""), "\n")
	slices.Sort(lines)
	return strings.Join(lines, "\n")
}

func TestAnyOrderOfStatesEndsTheSame(t *testing.T) {
	l := lab.New(t)
	h := l.Host("node")
	l.Link(h, "eth0", l.Host("leaf"), "eth0")
	h.IP("address add 10.1.0.11/24 dev eth0\naddress add 10.200.0.9/32 dev lo")
	var pool []netip.Addr
	for _, s := range []string{"10.200.0.1", "10.200.0.2", "10.1.0.99", "2001:db8:ff::1", "2001:db8:ff::2"} {
		pool = append(pool, netip.MustParseAddr(s))
	}
	v := &vipLink{}
	inHost := func(f func() error) {
		t.Helper()
		if err := h.Do(f); err != nil {
			t.Fatal(err)
		}
	}
	set := func(want []netip.Addr) {
		t.Helper()
		inHost(func() error {
			host, err := Read()
			if out := v.Set(want, host); out.Err != nil || len(out.Missing) > 0 {
				t.Errorf("setting %v: %+v", want, out)
			}
			return err
		})
	}
	untouched, final := describe(h), pool[1:4]
	set(final)
	want := describe(h)

	meddling := []string{
		"link del lo-anyvip", "link set anyvip0 down", "address flush dev anyvip0", "route flush table local proto 179",
		"address replace 10.200.0.77/32 dev anyvip0", "address replace 2001:db8:ff::1/128 dev anyvip0 nodad",
	}
	for seed := range uint64(12) {
		r := rand.New(rand.NewPCG(seed, 0))
		for range 5 {
			if r.IntN(3) == 0 {
				v = &vipLink{} // a crash
			}
			set(slices.DeleteFunc(slices.Clone(pool), func(netip.Addr) bool { return r.IntN(2) == 0 }))
		}
		set(pool[:1])
		h.IP("%s", meddling[seed%uint64(len(meddling))])
		set(final)
		if describe(h) != want {
			t.Fatalf("seed %d: got%s\nwant%s", seed, describe(h), want)
		}
	}
	v = &vipLink{}
	set(nil)
	inHost(v.Clear)
	if describe(h) != untouched {
		t.Errorf("after Clear: got%s\nwant%s", describe(h), untouched)
	}
}
