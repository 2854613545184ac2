package clusterstatus

import (
	"fmt"
	"net/netip"
	"testing"

	"anyvip.dev/anyvip/api/v1alpha1"
)

func TestPeersWithRoom(t *testing.T) {
	session := func(peer string, leftOut ...string) v1alpha1.SessionStatus {
		return v1alpha1.SessionStatus{Peer: peer, State: v1alpha1.SessionEstablished, LeftOut: leftOut}
	}
	var most []string
	for i := range v1alpha1.MaxLeftOut {
		most = append(most, fmt.Sprintf("10.0.%[1]d.1-10.0.%[1]d.9", i))
	}
	limits := readLimits([]v1alpha1.SessionStatus{
		session("full", "10.0.0.1-10.0.0.9"), {Peer: "full", State: v1alpha1.SessionDown},
		session("two", "10.0.0.1-10.0.0.9"), session("two"), session("cut", most...),
	})
	for _, c := range []struct {
		addr  string
		peers []string
		want  string
	}{
		{"10.0.0.5", []string{"full"}, "[] PrefixLimit"},
		{"10.0.0.10", []string{"full"}, "[full] "},
		{"10.0.0.5", []string{"full", "two"}, "[two] "},
		{"10.0.7.10", []string{"cut"}, "[cut] "},
		{"10.0.200.1", []string{"cut"}, "[] Progressing"},
	} {
		peers, why := limits.withRoomFor(netip.MustParseAddr(c.addr), c.peers)
		if got := fmt.Sprintf("%v %s", peers, why.Reason); got != c.want {
			t.Errorf("%s at %v: got %q, want %q", c.addr, c.peers, got, c.want)
		}
	}
}
