package switchconf

import (
	"cmp"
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

// In the templates, a command is live only if it concerns an object with anyvip's name. Any
// other command is advice: a comment that gives the reason, with the command indented below it.
//
//go:embed templates
var files embed.FS

var templates = template.Must(template.ParseFS(files, "templates/*"))

// Render writes what must be added to a switch's configuration.
func Render(w io.Writer, format string, s Switch) error {
	if !slices.Contains(Formats, format) {
		return fmt.Errorf("format %q is not one of %s", format, strings.Join(Formats, ", "))
	}
	var out strings.Builder
	if err := templates.ExecuteTemplate(&out, format+".tmpl", newView(s)); err != nil {
		return err
	}
	text := out.String()
	switch {
	case !s.Incomplete():
	case format == "bird":
		// The text replaces an included file, so comments would end the sessions. It names undefined
		// constants instead, for which BIRD refuses the file and keeps its configuration.
	case format == "junos":
		text = commentOut(text, "#")
	default:
		text = commentOut(text, "!")
	}
	_, err := io.WriteString(w, text)
	return err
}

func commentOut(text, mark string) string {
	var out strings.Builder
	fmt.Fprintln(&out, mark, "DRAFT: every line is a comment, because a value is unknown. The notes say which flag gives it.")
	for line := range strings.Lines(text) {
		if !strings.HasPrefix(line, mark) {
			out.WriteString(mark + " ")
		}
		out.WriteString(line)
	}
	return out.String()
}

// view is a Switch as the templates need it, with placeholders for what is unknown.
type view struct {
	Switch
	AS string
	// Policy is a placeholder unless the user has named the route-map between switches.
	Policy string
	// Families has IPv4 and IPv6, used or not: some switches activate IPv4 for every group, so it always needs filters.
	Families []family
	Listen   []listen
	Ports    []string
	// Dial has the addresses of the nodes that the switch must dial.
	Dial []string
	// IPv6Sessions is true if IPv4 routes may come with IPv6 next hops.
	IPv6Sessions bool
}

// listen is a subnet from which the switch accepts sessions.
type listen struct {
	Subnet netip.Prefix
	// Local is the address that nodes in the subnet dial.
	Local netip.Addr
}

func (l listen) String() string {
	if !l.Subnet.IsValid() {
		return "<SUBNET>"
	}
	return l.Subnet.String()
}

type family struct {
	// V is 4 or 6, and IP the word for it in Cisco-like languages.
	V       int
	IP      string
	Bits    int
	Default string
	Routes  []Route
	Limit   int
	// Used is true if the sessions carry the family. One with no VIPs may still carry the nodes' default route.
	Used bool
}

const (
	// minLimit leaves room for VIPs to be added, since passing the limit ends the session.
	minLimit = 100
	// maxRangeBits caps what a range adds to the limit.
	maxRangeBits = 15
)

func newView(s Switch) view {
	v := view{Switch: s, AS: "<ASN>", Policy: cmp.Or(s.Policy, "<POLICY>")}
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
	if s.Nodes != nil {
		ipv4Sessions = v.addNodes(s.Nodes)
	}
	v4.Used = v4.Routes != nil || ipv4Sessions
	v6.Used = v6.Routes != nil || v.IPv6Sessions
	v.Families = []family{v4, v6}
	return v
}

// addNodes fills in where the nodes are, and reports whether any has IPv4 on its session.
func (v *view) addNodes(n *Nodes) (ipv4 bool) {
	v.Ports, v.IPv6Sessions, ipv4 = n.Ports, n.Unnumbered, n.Unnumbered
	if n.lacksPorts() {
		v.Ports = []string{"<PORT>"}
	}
	if n.lacksAddresses() {
		v.Dial = []string{"<NODE>"}
	}
	noteFamily := func(addr netip.Addr) {
		ipv4 = ipv4 || addr.Is4()
		v.IPv6Sessions = v.IPv6Sessions || addr.Is6()
	}
	for _, addr := range n.Addresses {
		v.Dial = append(v.Dial, addr.String())
		noteFamily(addr)
	}
	for _, subnet := range n.Subnets {
		l := listen{Subnet: subnet}
		for _, addr := range n.Dialled {
			if !l.Local.IsValid() || addr.Is4() == subnet.Addr().Is4() {
				l.Local = addr
			}
		}
		v.Listen = append(v.Listen, l)
		noteFamily(subnet.Addr())
	}
	return ipv4
}

// Used lists the families that the sessions carry.
func (v view) Used() []family {
	return slices.DeleteFunc(slices.Clone(v.Families), func(f family) bool { return !f.Used })
}

// Routed lists the families that have routes.
func (v view) Routed() []family {
	return slices.DeleteFunc(slices.Clone(v.Families), func(f family) bool { return f.Routes == nil })
}

// Limit is the prefix limit of all families together.
func (v view) Limit() (limit int) {
	for _, f := range v.Used() {
		limit += f.Limit
	}
	return limit
}

// HardwareBFD is the BFD interval in milliseconds, within what EOS and NX-OS accept. Each end uses
// the slower of the two intervals.
func (v view) HardwareBFD() int64 { return min(max(v.Nodes.BFD.Interval.Milliseconds(), 50), 999) }

// HardwareMultiplier is the BFD multiplier, within what EOS and NX-OS accept.
func (v view) HardwareMultiplier() uint8 { return min(max(v.Nodes.BFD.Multiplier, 3), 50) }
