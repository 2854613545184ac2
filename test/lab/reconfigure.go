package lab

import (
	"fmt"
	"strings"
)

// Load adds text to a running FRR switch's configuration with vtysh -f. It returns what vtysh said if that fails.
func (s *Switch) Load(text string) error {
	s.lab.t.Helper()
	_, err := s.try("", "vtysh", "--vty_socket", frr{s.Host}.path(""), "-f", s.WriteFile("added.conf", text))
	return err
}

// Enter enters commands on a running FRR switch, one a line.
func (s *Switch) Enter(commands ...string) {
	s.lab.t.Helper()
	s.lab.must(s.Load(strings.Join(commands, "\n") + "\n"))
}

// RestartBGP kills an FRR switch's bgpd, and calls meanwhile before it starts bgpd again. The
// other daemons go on running. The text is added to the switch's first configuration.
func (s *Switch) RestartBGP(added string, meanwhile func()) {
	s.lab.t.Helper()
	bgpd := &s.daemons[len(s.daemons)-1]
	(*bgpd).Kill()
	meanwhile()
	// A session that began halfway through the configuration would see no graceful restart.
	s.Nft("table inet starting { chain in { type filter hook input priority 0; tcp dport 179 reject with tcp reset; }; }")
	*bgpd = frr{s.Host}.startDaemon("bgpd")
	s.lab.must(s.Load(added + "\n" + s.config()))
	s.lab.Until("bgpd has its default routes", func() bool { return s.Paths("0.0.0.0/0") != nil && s.Paths("::/0") != nil })
	s.Nft("delete table inet starting")
}

// Refuse has an FRR switch filter out the nodes' routes to these addresses or prefixes, in place of those of the last call.
func (s *Switch) Refuse(destinations ...string) {
	s.lab.t.Helper()
	name := fmt.Sprint("REFUSED", s.lab.next())
	commands := []string{"ip prefix-list " + name + " seq 1000 permit any", "ipv6 prefix-list " + name + " seq 1000 permit any"}
	for i, destination := range destinations {
		prefix, list := s.prefix(destination), "ipv6"
		if prefix.Addr().Is4() {
			list = "ip"
		}
		commands = append(commands, fmt.Sprintf("%s prefix-list %s seq %d deny %s le %d", list, name, i+1, prefix, prefix.Addr().BitLen()))
	}
	commands = append(commands, fmt.Sprint("router bgp ", s.ASN))
	for _, family := range []string{"ipv4", "ipv6"} {
		commands = append(commands, "address-family "+family+" unicast", "neighbor ANYVIP prefix-list "+name+" in", "exit-address-family")
	}
	s.Enter(commands...)
}
