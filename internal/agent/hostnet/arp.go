package hostnet

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"anyvip.dev/anyvip/internal/agent/decide"
)

const arpIgnore = "arp_ignore"

// arpSettings keep VIPs out of ARP. Each is changed only from Linux's default of 0.
//
// Linux applies the greater of a link's value and that for "all", but a greater arp_ignore is not
// stricter. So a link's setting is taken back once another program, such as kube-proxy, sets "all".
var arpSettings = []struct {
	name  string
	id    int // IPV4_DEVCONF_* in linux/ip.h
	value uint32
}{
	{arpIgnore, 19, 3},      // do not answer for addresses of host scope; all others as before
	{"arp_announce", 18, 2}, // ask from the link's own address, whatever a packet's source
}

// arpGuard remembers which links' settings it changed. It keeps a copy in the VIP
// link's alias, which like the settings outlives a crash but not a reboot.
type arpGuard struct {
	changed map[string][]int // link indexes by setting
}

func (g *arpGuard) recall(link netlink.Link) {
	if g.changed == nil {
		g.changed = map[string][]int{}
		if link != nil {
			_ = json.Unmarshal([]byte(link.Attrs().Alias), &g.changed) // a new link has none
		}
	}
}

// yield lets go of the settings that another program has taken over, or that would outrank its own.
func (g *arpGuard) yield(link netlink.Link, host decide.Host) (err error) {
	g.recall(link)
	for _, s := range arpSettings {
		all := ownIPv4Setting("all", s.name)
		g.changed[s.name] = slices.DeleteFunc(g.changed[s.name], func(index int) bool {
			name := host.Link(index).Name
			if name == "" || ownIPv4Setting(name, s.name) != int(s.value) {
				return true
			}
			if s.name != arpIgnore || all == 0 {
				return false
			}
			undoErr := setIPv4Setting(index, s.id, 0)
			err = errors.Join(err, undoErr)
			return undoErr == nil
		})
	}
	return errors.Join(err, g.store(link))
}

func (g *arpGuard) guard(link netlink.Link, host decide.Host) error {
	if err := g.yield(link, host); err != nil {
		return err
	}
	for _, s := range arpSettings {
		for _, l := range host.Links {
			if !l.SharesSubnet() || ipv4Setting(l.Name, s.name) != 0 {
				continue
			}
			if !slices.Contains(g.changed[s.name], l.Index) {
				g.changed[s.name] = append(g.changed[s.name], l.Index)
			}
			if err := setIPv4Setting(l.Index, s.id, s.value); err != nil {
				return fmt.Errorf("set %s on %s: %w", s.name, l.Name, err)
			}
		}
	}
	return g.store(link)
}

func (g *arpGuard) store(link netlink.Link) error {
	const maxAlias = 255
	if alias, _ := json.Marshal(g.changed); string(alias) != link.Attrs().Alias && len(alias) <= maxAlias {
		link.Attrs().Alias = string(alias)
		return netlink.LinkSetAlias(link, string(alias))
	}
	return nil
}

func (g *arpGuard) release(link netlink.Link) (err error) {
	g.recall(link)
	for _, s := range arpSettings {
		for _, index := range g.changed[s.name] {
			err = errors.Join(err, setIPv4Setting(index, s.id, 0))
		}
	}
	clear(g.changed)
	return err
}

// setIPv4Setting does nothing if the link has gone.
func setIPv4Setting(link, id int, value uint32) error {
	req := nl.NewNetlinkRequest(unix.RTM_SETLINK, unix.NLM_F_ACK)
	msg := nl.NewIfInfomsg(unix.AF_UNSPEC)
	msg.Index = int32(link)
	req.AddData(msg)
	spec := nl.NewRtAttr(unix.IFLA_AF_SPEC, nil)
	spec.AddRtAttr(unix.AF_INET, nil).AddRtAttr(unix.IFLA_INET_CONF, nil).AddRtAttr(id, nl.Uint32Attr(value))
	req.AddData(spec)
	if _, err := req.Execute(unix.NETLINK_ROUTE, 0); !errors.Is(err, unix.ENODEV) {
		return err
	}
	return nil
}
