package lab

import (
	"fmt"
	"net/netip"
	"path/filepath"
	"regexp"
	"strings"
)

type bird struct{ *Host }

// StartBIRD runs BIRD on a host that is not one of a fabric's switches.
func (h *Host) StartBIRD(config string) *Process {
	h.lab.t.Helper()
	return bird{h}.start(config)[0]
}

func (b bird) socket() string { return filepath.Join(b.Dir, "bird.ctl") }

func (b bird) start(config string) []*Process {
	b.lab.t.Helper()
	daemon := b.Start("bird", "-f", "-c", b.WriteFile("bird.conf", config), "-s", b.socket())
	daemon.await(func() error {
		_, err := b.try("", "birdc", "-s", b.socket(), "show status")
		return err
	})
	return []*Process{daemon}
}

func (b bird) ask(command string) string { return b.BIRDC(command) }

// BIRDC runs a command of the host's BIRD, and returns its output.
func (h *Host) BIRDC(command string) string {
	// birdc exits with 1 on answers such as "Network not found".
	out, _ := h.Command("birdc", "-s", bird{h}.socket(), command).CombinedOutput()
	return string(out)
}

var (
	birdRoute     = regexp.MustCompile(`(?:unicast|unreachable) \[(\S+) `)
	birdSession   = regexp.MustCompile(`(?m)^(\S+) +BGP .*\n(?:  Description:.*\n)?  BGP state: +(\w+)\n +Neighbor address: +(\S+)`)
	birdBFD       = regexp.MustCompile(`(?m)^(\S+) +\S+ +Up `)
	birdCommunity = strings.NewReplacer(", ", ":", ",", ":", "(", "", ")", "")
)

func (b bird) paths(prefix netip.Prefix) (paths []Path) {
	routes := b.ask("show route all " + prefix.String() + " where source = RTS_BGP")
	peers := map[string]string{}
	for _, m := range birdSession.FindAllStringSubmatch(b.ask("show protocols all"), -1) {
		peers[m[1]] = b.lab.owner(netip.MustParseAddr(m[3]))
	}
	for line := range strings.Lines(routes) {
		if m := birdRoute.FindStringSubmatch(line); m != nil {
			paths = append(paths, Path{From: peers[m[1]]})
		}
		attribute, ok := strings.CutPrefix(line, "\tBGP.")
		if !ok {
			continue
		}
		path := &paths[len(paths)-1]
		switch name, value, _ := strings.Cut(attribute, ":"); name {
		case "as_path":
			path.ASPath = parseASPath(value)
		case "next_hop":
			path.NextHop = netip.MustParseAddr(strings.Fields(value)[0])
		case "local_pref":
			_, _ = fmt.Sscan(value, &path.LocalPref)
		case "community", "large_community":
			path.Communities = append(path.Communities, strings.Fields(birdCommunity.Replace(value))...)
		}
	}
	return paths
}

func (b bird) established() (peers []netip.Addr) {
	for _, m := range birdSession.FindAllStringSubmatch(b.ask("show protocols all"), -1) {
		if m[2] == "Established" {
			peers = append(peers, netip.MustParseAddr(m[3]))
		}
	}
	return peers
}

func (b bird) bfdUp() (peers []netip.Addr) {
	for _, m := range birdBFD.FindAllStringSubmatch(b.ask("show bfd sessions"), -1) {
		peers = append(peers, netip.MustParseAddr(m[1]))
	}
	return peers
}
