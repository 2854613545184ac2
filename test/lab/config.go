package lab

import (
	"embed"
	"net/netip"
	"strings"
	"text/template"
	"time"

	"anyvip.dev/anyvip/internal/cli/switchconf"
	"anyvip.dev/anyvip/internal/spec"
)

// The templates hold the fabric as it was before anyvip came.
//
//go:embed *.tmpl
var templateFiles embed.FS

var templates = template.Must(template.ParseFS(templateFiles, "*.tmpl"))

func (s *Switch) config() string {
	s.lab.t.Helper()
	rendered := s.rendered()
	var config strings.Builder
	s.lab.must(templates.ExecuteTemplate(&config, string(s.Options.Router)+".tmpl", struct {
		*Switch
		Subnets    []netip.Prefix
		Neighbours []neighbour
		Rendered   string
	}{s, []netip.Prefix{s.subnet.v4, s.subnet.v6}, s.neighbours, rendered}))
	return config.String()
}

// rendered is what anyvip adds to the switch. By default a leaf takes any route from any AS, so that
// a wrong announcement shows.
func (s *Switch) rendered() string {
	s.lab.t.Helper()
	o := s.Options
	if o.Render != nil {
		return o.Render(s)
	}
	if s.Rack == nil {
		return ""
	}
	nodes := &switchconf.Nodes{
		Subnets: []netip.Prefix{s.subnet.v4}, TCPPort: 179, IBGP: o.IBGP, Password: o.Password,
		GracefulRestart: !o.NoGracefulRestart, SendDefault: o.FeedNodes,
	}
	routes := []switchconf.Route{{Prefix: netip.MustParsePrefix("0.0.0.0/0"), OrLonger: true}}
	if !o.IPv4Only {
		nodes.Subnets = append(nodes.Subnets, s.subnet.v6)
		routes = append(routes, switchconf.Route{Prefix: netip.MustParsePrefix("::/0"), OrLonger: true})
	}
	if !o.NoBFD {
		// Quicker than any test's agent, whose interval therefore decides.
		nodes.BFD = spec.BFD{Interval: 50 * time.Millisecond, Multiplier: 3}
	}
	var out strings.Builder
	s.lab.must(switchconf.Render(&out, string(o.Router), switchconf.Switch{
		Title: s.Name, ASN: s.ASN, Routes: routes, Nodes: nodes,
	}))
	// BIRD has no way to widen a filter from outside.
	return strings.ReplaceAll(out.String(), "export where net.len = 0;", "export all;")
}
