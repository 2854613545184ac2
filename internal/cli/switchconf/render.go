package switchconf

import (
	"embed"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"strings"
	"text/template"
)

// Formats lists the configuration languages that Render writes.
var Formats = []string{"frr", "bird", "eos", "nxos", "junos"}

//go:embed templates
var files embed.FS

var templates = template.Must(template.ParseFS(files, "templates/*"))

// Render writes what must be added to a switch's configuration.
func Render(w io.Writer, format string, s Switch) error {
	if !slices.Contains(Formats, format) {
		return fmt.Errorf("format %q is not one of %s", format, strings.Join(Formats, ", "))
	}
	return templates.ExecuteTemplate(w, format+".tmpl", newView(s))
}

// view is a Switch as the templates need it, with placeholders for what is unknown.
type view struct {
	Switch
	AS       string
	Families []family
	Listen   []listen
	Ports    []string
	// IPv6Sessions is true if IPv4 routes may come with IPv6 next hops.
	IPv6Sessions bool
}

// listen is a subnet from which the switch accepts sessions.
type listen struct {
	subnet netip.Prefix
	// Local is the address that nodes in the subnet dial.
	Local netip.Addr
}

func (l listen) String() string {
	if !l.subnet.IsValid() {
		return "<SUBNET>"
	}
	return l.subnet.String()
}

type family struct {
	// V is 4 or 6, and IP the word for it in Cisco-like languages.
	V       int
	IP      string
	Bits    int
	Default string
	Routes  []Route
	Limit   int
}

const (
	// minLimit leaves room for VIPs to be added, since passing the limit ends the session.
	minLimit = 100
	// maxRangeBits caps what a range adds to the limit.
	maxRangeBits = 15
)

func newView(s Switch) view {
	v := view{Switch: s, AS: "<ASN>"}
	if s.ASN != 0 {
		v.AS = fmt.Sprint(s.ASN)
	}
	v4 := family{V: 4, IP: "ip", Bits: 32, Default: "0.0.0.0/0", Limit: minLimit}
	v6 := family{V: 6, IP: "ipv6", Bits: 128, Default: "::/0", Limit: minLimit}
	for _, r := range s.Routes {
		f := &v6
		if r.Addr().Is4() {
			f = &v4
		}
		f.Routes = append(f.Routes, r)
		f.Limit += 1 << min(f.Bits-r.Bits(), maxRangeBits)
	}

	ipv4Sessions := false
	if n := s.Nodes; n != nil {
		v.Ports, v.IPv6Sessions = n.Ports, n.Unnumbered
		if n.Unnumbered && len(n.Ports) == 0 {
			v.Ports = []string{"<PORT>"}
		}
		for _, subnet := range n.Subnets {
			l := listen{subnet: subnet}
			for _, addr := range n.Dialled {
				if !l.Local.IsValid() || addr.Is4() == subnet.Addr().Is4() {
					l.Local = addr
				}
			}
			v.Listen = append(v.Listen, l)
			ipv4Sessions = ipv4Sessions || subnet.Addr().Is4()
			v.IPv6Sessions = v.IPv6Sessions || subnet.Addr().Is6()
		}
	}
	// A family with no VIPs may still carry the nodes' default route.
	if v4.Routes != nil || ipv4Sessions || s.Nodes != nil && s.Nodes.Unnumbered {
		v.Families = append(v.Families, v4)
	}
	if v6.Routes != nil || v.IPv6Sessions {
		v.Families = append(v.Families, v6)
	}
	return v
}

// Limit is the prefix limit of all families together.
func (v view) Limit() (limit int) {
	for _, f := range v.Families {
		limit += f.Limit
	}
	return limit
}

// HardwareBFD is the BFD interval in milliseconds, within what EOS and NX-OS accept. Each end uses
// the slower of the two intervals.
func (v view) HardwareBFD() int64 { return min(max(v.Nodes.BFD.Interval.Milliseconds(), 50), 999) }

// HardwareMultiplier is the BFD multiplier, within what EOS and NX-OS accept.
func (v view) HardwareMultiplier() uint8 { return min(max(v.Nodes.BFD.Multiplier, 3), 50) }
