// Package ovs tests the agent behind an Open vSwitch bridge, which is where OVN-Kubernetes puts a node's NIC.
package ovs

import (
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"anyvip.dev/anyvip/test/lab"
)

const (
	nic    = "eth0"
	bridge = "br-ex"
)

// vSwitch is Open vSwitch on one node, with its userspace datapath, so that no kernel module is needed.
type vSwitch struct {
	*lab.Server
	// addressed is false for a node whose NIC has only a link-local address.
	addressed bool
	mac       net.HardwareAddr
	database  string
}

func startVSwitch(t *testing.T, f *lab.Fabric, s *lab.Server, addressed bool) *vSwitch {
	dir := filepath.Join(s.Dir, "ovs")
	lab.Must(t, os.Mkdir(dir, 0o755))
	socket := filepath.Join(dir, "db.sock")
	v := &vSwitch{Server: s, addressed: addressed, database: "unix:" + socket}
	lab.Must(t, s.Do(func() error {
		link, err := net.InterfaceByName(nic)
		if err == nil {
			v.mac = link.HardwareAddr
		}
		return err
	}))

	start := func(program string, args ...string) {
		cmd := s.Command(program, args...)
		cmd.Env = append(os.Environ(), "OVS_RUNDIR="+dir, "OVS_DBDIR="+dir, "OVS_LOGDIR="+dir, "OVS_SYSCONFDIR="+dir)
		s.StartCommand(program, cmd)
	}
	s.Run("ovsdb-tool", "create", filepath.Join(dir, "conf.db"), "/usr/share/openvswitch/vswitch.ovsschema")
	start("ovsdb-server", filepath.Join(dir, "conf.db"), "--remote=punix:"+socket)
	f.Wait(func() error {
		_, err := os.Stat(socket)
		return err
	})
	v.vsctl("--no-wait", "init")
	start("ovs-vswitchd", v.database, "--disable-system")

	// A veth leaves checksums to its other end, where this datapath does not fill them in.
	s.Rack.Leaf.Run("ethtool", "--offload", s.Name, "tx", "off")
	return v
}

// routeFromLeaf lets others reach the addresses that an unnumbered node has on its loopback link.
func (v *vSwitch) routeFromLeaf() {
	fields := strings.Fields(v.Run("ip", "-6", "-brief", "address", "show", "dev", nic, "scope", "link"))
	linkLocal, _, _ := strings.Cut(fields[len(fields)-1], "/")
	v.Rack.Leaf.IP("route add %s via inet6 %s dev %s\nroute add %s via %[2]s dev %[3]s", v.Addr, linkLocal, v.Name, v.Addr6)
}

func (v *vSwitch) vsctl(args ...string) {
	v.Run("ovs-vsctl", append([]string{"--db=" + v.database, "--retry", "--timeout=60"}, args...)...)
}

// enslave does what OpenShift's configure-ovs does: the bridge gets the NIC as a port, and its MAC, addresses and routes.
func (v *vSwitch) enslave() {
	v.IP("address flush dev %s", nic)
	v.Sysctl("net.ipv6.conf." + nic + ".disable_ipv6=1")
	// With the kernel's datapath, the host's own stack gets nothing from a port. This datapath only takes a copy.
	v.Nft(`table netdev port { chain in { type filter hook ingress device ` + nic + ` priority 0; policy drop; }; }`)
	v.vsctl("add-br", bridge, "--", "set", "bridge", bridge, "datapath_type=netdev", "other-config:hwaddr="+v.mac.String(), "--", "add-port", bridge, nic)
	v.Sysctl("net.ipv6.conf." + bridge + ".accept_dad=0")
	v.IP("link set %s up", bridge)
	v.address(bridge)
}

// release undoes enslave, as configure-ovs does before it builds the bridge anew at each boot.
func (v *vSwitch) release() {
	v.vsctl("del-br", bridge)
	v.Nft("delete table netdev port")
	v.Sysctl("net.ipv6.conf." + nic + ".disable_ipv6=0")
	v.address(nic)
}

func (v *vSwitch) address(link string) {
	if !v.addressed {
		return
	}
	leaf := v.Rack.Leaf
	v.IP("address add %s/24 dev %s\naddress add %s/64 dev %[2]s", v.Addr, link, v.Addr6)
	v.IP("route replace default via %s\nroute replace default via %s", leaf.Addr, leaf.Addr6)
}
