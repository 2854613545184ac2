package hosts_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/test/apiserver"
	"anyvip.dev/anyvip/test/lab"
)

// The node is a namespace in the machine, with a VLAN on an LACP bond. The rest of the machine is its
// access switch, which ends the bond and passes the VLAN on to the leaf untagged.
const wiring = `modprobe bonding max_bonds=0
	modprobe -a 8021q ip_vs ip_vs_rr ip_vs_wrr ip_vs_sh nf_conntrack
	modprobe dummy numdummies=0
	ip netns add node
	for port in 0 1; do ip link add port$port type veth peer name nic$port netns node; done
	bond() {
		ip $1 link add bond0 type bond mode 802.3ad miimon 100 lacp_rate fast
		ip $1 link set ${2}0 master bond0
		ip $1 link set ${2}1 master bond0
		ip $1 link set bond0 up
		ip $1 link add link bond0 name bond0.100 up type vlan id 100
	}
	bond '' port
	bond '-n node' nic
	ip link add access up type bridge mcast_snooping 0
	ip link set eth0 master access up
	ip link set bond0.100 master access
	ip -n node link set lo up
	ip -n node address add 10.1.0.11/24 dev bond0.100
	ip -n node address add 2001:db8:1::b/64 dev bond0.100 nodad
	ip -n node route add default via 10.1.0.1
	ip -n node route add default via 2001:db8:1::1
	ip netns exec node sysctl -qw net.ipv4.ip_forward=1 net.ipv4.conf.all.rp_filter=1
	mkdir /run/www
	echo n1 >/run/www/index.html
	ip netns exec node /busybox httpd -p 8080 -h /run/www`

const objects = `---
apiVersion: v1
kind: Service
metadata: {name: web, namespace: default}
spec: {type: LoadBalancer, loadBalancerClass: %s, ports: [{port: 80}]}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: web, namespace: default, labels: {kubernetes.io/service-name: web, %s: "true"}}
addressType: IPv4
ports: [{name: "", port: 8080}]
endpoints: [{addresses: [10.1.0.11], nodeName: n1}]
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: kubernetes, namespace: default, labels: {kubernetes.io/service-name: kubernetes}}
addressType: IPv4
ports: [{name: https, port: 6443}]
endpoints: [{addresses: [10.1.0.1]}]
---
apiVersion: v1
kind: Node
metadata: {name: n1, annotations: {example.com/asn: "65101"}}
status: {addresses: [{type: InternalIP, address: 10.1.0.11}]}
`

func TestBondVLANAndIPVS(t *testing.T) {
	root := unpacked(t, "machine")
	const service = "10.200.64.1"
	f := lab.NewFabric(t, lab.Options{})
	leaf, neighbour := f.Spine, f.Racks[0].AddNode("neighbour")
	neighbour.IP("address flush dev eth0 scope global\naddress add 10.1.0.99/24 dev eth0\nroute add %s dev eth0\nroute add %s dev eth0", service, lab.VIP)

	api := apiserver.Start(t, apiserver.Options{Addresses: []string{leaf.Addr.String()}})
	api.Relay(leaf.Host, 6443)
	api.RunManager(lab.Binary(t, "anyvip-manager"))
	api.Apply(fmt.Sprintf(objects, v1alpha1.LoadBalancerClass, v1alpha1.ServiceLabel) +
		lab.Manifest("BGPPeer", "tor", "address: 10.1.0.1", "localASNFrom: {annotation: example.com/asn}", "holdTime: 5m", "bfd: {interval: 2s, multiplier: 20}") +
		lab.Manifest("VIPAdvertisement", "api", fmt.Sprintf("addresses: [%s, %q]", lab.VIP, lab.VIP6), "alwaysHealthy: true") +
		lab.Manifest("VIPAdvertisement", "services", "services: {}") +
		lab.Manifest("AddressPool", "default", "cidrs: ["+service+"/32]"))
	kubeconfig := api.Admin.At("10.1.0.1:6443").Kubeconfig()

	m := boot(t, root, leaf, kubeconfig, lab.Binary(t, "anyvip-agent"), lab.Tool(t, "kube-proxy"))
	t.Log(m.sh("uname -sr"))
	m.sh(wiring)
	flags := "--kubeconfig /shares/lab/" + filepath.Base(kubeconfig)
	m.sh("ip netns exec node anyvip-agent --node-name n1 --state-dir /run/anyvip " + flags + " >/dev/console 2>&1 &")
	served := func(urls ...string) {
		t.Helper()
		for _, url := range urls {
			m.until(url+" answers", func() bool {
				name, _ := f.Client.Get(url)
				return strings.TrimSpace(name) == "n1"
			})
		}
	}
	urls := []string{"http://" + lab.VIP + ":8080/", "http://[" + lab.VIP6 + "]:8080/"}
	served(urls...)
	m.until("BFD is up", func() bool { return len(leaf.BFDUp()) == 1 })
	defer leaf.HoldSessions()()
	defer leaf.Hold(lab.VIP)()

	t.Log("kube-proxy starts, in IPVS mode with strictARP")
	m.sh("ip netns exec node kube-proxy --hostname-override n1 --proxy-mode ipvs --ipvs-strict-arp --conntrack-max-per-core 0 " +
		"--cluster-cidr 10.244.0.0/16 " + flags + " >/dev/console 2>&1 &")
	urls = append(urls, "http://"+service+"/")
	served(urls...)
	if table := m.sh("ip netns exec node cat /proc/net/ip_vs"); !strings.Contains(table, "0AC84001:0050") {
		t.Errorf("IPVS lacks the Service:\n%s", table)
	}
	m.until("the agent has let go of arp_ignore", func() bool {
		return strings.TrimSpace(m.sh("ip netns exec node cat /proc/sys/net/ipv4/conf/bond0.100/arp_ignore")) == "0"
	})
	for _, address := range []string{service, lab.VIP} {
		_, _ = neighbour.Get("http://" + address + ":8080/")
		if entry := neighbour.IP("neighbour show to %s", address); entry == "" || strings.Contains(entry, "lladdr") {
			t.Errorf("ARP for %s gave %q", address, entry)
		}
	}

	for _, cables := range []string{"ip link set port0 down", "ip link set port0 up; ip link set port1 down"} {
		t.Log(cables)
		m.sh(cables)
		served(urls...)
	}
}
