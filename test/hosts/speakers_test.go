package hosts_test

import (
	"fmt"
	"strings"
	"testing"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/test/lab"
)

// replaceRouter returns a node, and the sandbox of a leaf whose own router has stopped.
func replaceRouter(t *testing.T) (*lab.Fabric, *lab.Server, *sandbox) {
	root := unpacked(t, "daemons")
	t.Parallel()
	f := lab.NewFabric(t, lab.Options{Router: lab.BIRD})
	f.Spine.Stop()
	return f, f.AddServers(1)[0], newSandbox(t, f.Lab, f.Spine.Host, root)
}

func TestGoBGP(t *testing.T) {
	for _, passive := range []bool{false, true} {
		t.Run(fmt.Sprint("passive=", passive), func(t *testing.T) {
			f, n1, leaf := replaceRouter(t)
			leaf.start("gobgpd --api-hosts 127.0.0.1:50051 --pprof-disable -t yaml -f " + leaf.WriteFile("gobgp.yaml", fmt.Sprintf(`
global: {config: {as: 65001, router-id: 10.1.0.1}}
neighbors:
  - config: {neighbor-address: 10.1.0.11, peer-as: 65101, auth-password: s3cret}
    transport: {config: {passive-mode: %v}}
    timers: {config: {connect-retry: 1, idle-hold-time-after-reset: 1}}
    graceful-restart: {config: {enabled: true, long-lived-enabled: true}}
    afi-safis:
      - {config: {afi-safi-name: ipv4-unicast}, add-paths: {config: {receive: true, send-max: 2}}}
      - {config: {afi-safi-name: ipv6-unicast}}
      - {config: {afi-safi-name: l2vpn-evpn}}`, !passive)))
			leaf.sh("gobgp global rib add 0.0.0.0/0")
			peers := f.Peers(fmt.Sprint("passive: ", passive), "acceptDefaultRoute: true", "passwordSecretRef: {name: md5, key: key}")
			agent := n1.StartAgent(peers + lab.Secret("md5", "key", "s3cret") + lab.Advertisement("weight: 2"))
			leaf.sh("gobgp global rib -a ipv4 | grep '" + lab.VIP + "/32 *10.1.0.11 *65101'")
			leaf.sh("gobgp global rib -a ipv6 | grep '" + lab.VIP6 + "/128 *2001:db8:1::b *65101'")
			f.Until("the node has the default route", func() bool { return n1.IP("route show proto 179") != "" })

			n1.Backend.Kill()
			leaf.sh("gobgp global rib -a ipv4 >/run/rib; ! grep " + lab.VIP + " /run/rib")
			leaf.sh("gobgp neighbor 10.1.0.11 shutdown --reason maintenance")
			if s := agent.WaitSession("leaf1", v1alpha1.SessionDown, reason.PeerRejected); !strings.Contains(s.Message, `"maintenance"`) {
				t.Errorf("got %+v", s)
			}
		})
	}
}

func TestExaBGP(t *testing.T) {
	for _, passive := range []bool{false, true} {
		t.Run(fmt.Sprint("passive=", passive), func(t *testing.T) {
			f, n1, leaf := replaceRouter(t)
			leaf.write("/run/record", "#!/bin/sh\ncat >>/run/received\n")
			leaf.sh("chmod +x /run/record")
			direction := map[bool]string{false: "passive true; listen 179;", true: ""}[passive]
			leaf.start("env exabgp.daemon.user=root exabgp.daemon.drop=false exabgp.api.cli=false exabgp " + leaf.WriteFile("exabgp.conf", `
process record {
	run /run/record;
	encoder text;
}
neighbor 10.1.0.11 {
	router-id 10.1.0.1; local-address 10.1.0.1; local-as 65001; peer-as 65101;
	`+direction+`
	capability { graceful-restart 60; add-path send/receive; route-refresh; }
	family { ipv4 unicast; ipv6 unicast; ipv4 flow; }
	static { route 0.0.0.0/0 next-hop self; }
	api { processes [ record ]; receive { parsed; update; } }
}
`))
			n1.StartAgent(f.Peers(fmt.Sprint("passive: ", passive), "acceptDefaultRoute: true") + lab.Advertisement("weight: 2"))
			leaf.sh("grep 'announced " + lab.VIP + "/32 next-hop 10.1.0.11' /run/received")
			leaf.sh("grep 'announced " + lab.VIP6 + "/128 next-hop 2001:db8:1::b' /run/received")
			f.Until("the node has the default route", func() bool { return n1.IP("route show proto 179") != "" })
			n1.Backend.Kill()
			leaf.sh("grep 'withdrawn " + lab.VIP + "/32' /run/received")
		})
	}
}
