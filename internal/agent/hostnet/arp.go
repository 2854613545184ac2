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

const arpIgnore, arpAnnounce = "arp_ignore", "arp_announce"

// arpSetting is one change to a link.
type arpSetting struct {
	// key names the change in the record of what was changed.
	key, name string
	id        int // IPV4_DEVCONF_* in linux/ip.h
	from, to  uint32
}

// arpSettings keep the kernel from speaking for VIPs in ARP. Each is changed only from a value that would let it.
//
// Linux applies the greater of a link's value and that for "all", but a greater arp_ignore is not
// stricter. So a link's setting is taken back once another program, such as kube-proxy, sets "all".
var arpSettings = []arpSetting{
	// Do not answer for addresses of host scope, and for all others as before.
	{arpIgnore, arpIgnore, 19, 0, 3},
	// Ask from the link's own address, whatever a packet's source. With 1, a VIP in the link's subnet would do.
	{arpAnnounce, arpAnnounce, 18, 0, 2},
	{"from_1", arpAnnounce, 18, 1, 2},
}

// appliesTo reports whether a link has the value that s changes, and needs the change.
func (s arpSetting) appliesTo(link string) bool {
	inForce := ipv4Setting(link, s.name)
	return ownIPv4Setting(link, s.name) == int(s.from) && (inForce == 0 || s.name == arpAnnounce && inForce == 1)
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
		g.changed[s.key] = slices.DeleteFunc(g.changed[s.key], func(index int) bool {
			name := host.Link(index).Name
			if name == "" || ownIPv4Setting(name, s.name) != int(s.to) {
				return true
			}
			if s.name != arpIgnore || all == 0 {
				return false
			}
			undoErr := setIPv4Setting(index, s.id, s.from)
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
			if !l.SharesSubnet() || !s.appliesTo(l.Name) {
				continue
			}
			if !slices.Contains(g.changed[s.key], l.Index) {
				g.changed[s.key] = append(g.changed[s.key], l.Index)
			}
			if err := setIPv4Setting(l.Index, s.id, s.to); err != nil {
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
		for _, index := range g.changed[s.key] {
			err = errors.Join(err, setIPv4Setting(index, s.id, s.from))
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
