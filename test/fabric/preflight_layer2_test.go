package fabric_test

import (
	"testing"

	"anyvip.dev/anyvip/test/lab"
)

func TestPreflightWantsNoPeerForVIPsInTheSubnet(t *testing.T) {
	t.Parallel()
	s := lab.NewSegment(t, 1)
	n1, config := s.Servers[0].Node, lab.NearAdvertisement()+lab.SiblingKey()
	const alone = "skipped anyvip-siblings NoSiblingAnswers"
	services := lab.Manifest("VIPAdvertisement", "services", "services: {}")
	check(t, n1, config, []string{"--strict"}, alone)
	check(t, n1, services+lab.Manifest("AddressPool", "near", "cidrs: [10.1.0.128/25]"), nil)
	check(t, n1, services+lab.Manifest("AddressPool", "far", "cidrs: [10.200.1.0/24]"), nil, "error  NoPeer")

	t.Log("A neighbour has the addresses. It refuses connections to one, and drops those to the other.")
	s.Neighbour.IP("address add %s/32 dev eth0\naddress add %s/128 dev eth0", lab.NearVIP, lab.NearVIP6)
	s.Neighbour.Nft("table ip quiet { chain in { type filter hook input priority 0; ip protocol tcp drop; }; }")
	check(t, n1, lab.NearAdvertisement(), nil, "error api AddressInUse", "error api AddressInUse", "warning anyvip-siblings NoSiblingKey")
}
