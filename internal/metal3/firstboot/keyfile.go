package firstboot

import (
	"bytes"
	"fmt"
	"strings"
)

// keyfile is a link's NetworkManager profile. NICs are found by MAC, and no
// text of the user's or of inspection's goes in.
func (l Layout) keyfile(k *link) []byte {
	var b bytes.Buffer
	line := func(format string, args ...any) { fmt.Fprintf(&b, format+"\n", args...) }

	line("[connection]\nid=%s", k.id)
	switch {
	case k.parent != nil:
		line("type=vlan\ninterface-name=%s\n\n[vlan]\nid=%d", k.id, k.vlan)
		if k.parent.members != nil {
			line("parent=%s", k.parent.id)
		}
	case k.members != nil:
		line("type=bond\ninterface-name=%s\n\n[bond]\nmode=%s\nmiimon=%d", k.id, k.mode, miimon)
	case k.bond != nil:
		line("type=ethernet\nmaster=%s\nslave-type=bond", k.bond.id)
	default:
		line("type=ethernet")
	}

	line("\n[ethernet]")
	if k.members != nil {
		line("cloned-mac-address=%s", k.mac)
	} else if k.parent == nil || k.parent.members == nil {
		// On a VLAN this names the parent.
		line("mac-address=%s", k.mac)
	}
	if k.mtu != 0 {
		line("mtu=%d", k.mtu)
	}
	if k.bond != nil {
		return b.Bytes()
	}

	for f, lease := range k.leases {
		line("\n[%s]", strings.ToLower(familyName[f]))
		switch {
		case k.network != nil && k.network.dhcp(f):
			line("method=auto")
		case lease.from != nil:
			line("method=manual\naddress1=%s", lease.prefix())
			routes := lease.from.routes
			if lease.from.hasGateway() {
				line("gateway=%s", routes[0].via)
				routes = routes[1:]
			}
			for i, r := range routes {
				line("route%d=%s,%s", i+1, r.to, r.via)
			}
			if servers := l.nameServers(f); len(servers) > 0 {
				b.WriteString("dns=")
				for _, a := range servers {
					b.WriteString(a.String() + ";")
				}
				line("")
			}
		case f == ipv6 && k.network != nil:
			// Unnumbered BGP needs no more than this.
			line("method=link-local")
		default:
			line("method=disabled")
		}
	}
	return b.Bytes()
}
