package lab

import (
	"bufio"
	"encoding/json"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

type frr struct{ *Host }

func (f frr) path(name string) string { return filepath.Join(f.Dir, "frr", name) }

func (f frr) start(config string) (daemons []*Process) {
	f.lab.t.Helper()
	f.lab.must(os.RemoveAll(f.path("")))
	file := f.lab.write(f.path("frr.conf"), config)
	f.lab.must(os.Chmod(f.path(""), 0o777)) // The daemons run as the user frr.
	for _, name := range []string{"zebra", "bfdd", "bgpd"} {
		daemons = append(daemons, f.startDaemon(name))
	}
	f.Run("vtysh", "--vty_socket", f.path(""), "-f", file)
	return daemons
}

func (f frr) startDaemon(name string) *Process {
	f.lab.t.Helper()
	args := []string{
		"-f", os.DevNull, "-i", f.path(name + ".pid"), "-z", f.path("zserv"), "--vty_socket", f.path(""),
		"-P", "0", "--log", "stdout", "--log-level", "info",
	}
	if name == "bfdd" {
		args = append(args, "--bfdctl", f.path("bfdctl"))
	}
	daemon := f.Start("/usr/lib/frr/"+name, args...)
	daemon.await(func() error {
		_, err := f.vty(name, "show version")
		return err
	})
	return daemon
}

// vty asks a daemon directly, which is far cheaper than starting vtysh.
func (f frr) vty(daemon, command string) (string, error) {
	conn, err := net.Dial("unix", f.path(daemon+".vty"))
	if err != nil {
		return "", err
	}
	defer conn.Close()
	if _, err := conn.Write([]byte("enable\x00" + command + "\x00")); err != nil {
		return "", err
	}
	// Each answer ends with three zero bytes and a status. That of enable is empty.
	answers := bufio.NewReader(conn)
	if _, err := answers.Discard(4); err != nil {
		return "", err
	}
	out, err := answers.ReadString(0)
	return strings.TrimSuffix(out, "\x00"), err
}

func (f frr) show(daemon, what string, into any) {
	f.lab.t.Helper()
	out, err := f.vty(daemon, "show "+what+" json")
	f.lab.must(err)
	if err := json.Unmarshal([]byte(out), into); err != nil {
		f.lab.t.Fatalf("show %s on %s: %v: %s", what, f.Name, err, out)
	}
}

func (f frr) ask(command string) string {
	f.lab.t.Helper()
	return f.Run("vtysh", "--vty_socket", f.path(""), "-c", command)
}

func (f frr) paths(prefix netip.Prefix) (paths []Path) {
	f.lab.t.Helper()
	type text struct{ String string }
	var route struct {
		Paths []struct {
			ASPath, Community, LargeCommunity text
			LocPrf                            uint32
			NextHops                          []struct{ IP netip.Addr }
			Peer                              struct{ PeerID netip.Addr }
		}
	}
	family := "ipv6"
	if prefix.Addr().Is4() {
		family = "ipv4"
	}
	f.show("bgpd", "bgp "+family+" unicast "+prefix.String(), &route)
	wellKnown := strings.NewReplacer("graceful-shutdown", "65535:0", "no-export", "65535:65281", "no-advertise", "65535:65282")
	for _, p := range route.Paths {
		paths = append(paths, Path{
			From:        f.lab.owner(p.Peer.PeerID),
			NextHop:     p.NextHops[0].IP,
			ASPath:      parseASPath(p.ASPath.String),
			Communities: strings.Fields(wellKnown.Replace(p.Community.String) + " " + p.LargeCommunity.String),
			LocalPref:   p.LocPrf,
		})
	}
	return paths
}

func parseASPath(text string) (path []uint32) {
	for word := range strings.FieldsSeq(text) {
		if asn, err := strconv.ParseUint(word, 10, 32); err == nil {
			path = append(path, uint32(asn))
		}
	}
	return path
}

func (f frr) established() (peers []netip.Addr) {
	f.lab.t.Helper()
	var neighbours map[string]struct{ BGPState, HostForeign string }
	f.show("bgpd", "bgp neighbors", &neighbours)
	for _, n := range neighbours {
		if n.BGPState == "Established" {
			peers = append(peers, netip.MustParseAddr(n.HostForeign))
		}
	}
	return peers
}

func (f frr) bfdUp() (peers []netip.Addr) {
	f.lab.t.Helper()
	var sessions []struct {
		Peer   netip.Addr
		Status string
	}
	f.show("bfdd", "bfd peers", &sessions)
	for _, s := range sessions {
		if s.Status == "up" {
			peers = append(peers, s.Peer)
		}
	}
	return peers
}
