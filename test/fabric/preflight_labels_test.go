package fabric_test

import (
	"testing"

	"anyvip.dev/anyvip/test/clitest"
	"anyvip.dev/anyvip/test/lab"
)

// The config of init selects control-plane nodes, and a host has no labels before its install.
func TestPreflightWithNoLabelsChecksTheAPIVIP(t *testing.T) {
	t.Parallel()
	f := lab.NewFabric(t, lab.Options{Router: lab.BIRD})
	n := f.Racks[0].AddNode("n1")
	config, err := clitest.Run("", "init", "--api-vip", lab.VIP, "--local-asn", "65101", "--peer", f.Spine.Addr.String())
	lab.Must(t, err)
	const alone = "skipped anyvip-siblings NoSiblingAnswers"
	check(t, n, config, []string{patient}, alone)
	check(t, n, config, []string{patient, "--node-labels", "worker="}, "skipped api NotSelected", alone)

	f.Spine.IP("address add %s/32 dev lo", lab.VIP)
	check(t, n, config, []string{patient}, "error api AddressInUse", alone)
}
