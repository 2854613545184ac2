// Package switchconf writes the switches' side of an anyvip configuration.
package switchconf

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"anyvip.dev/anyvip/internal/spec"
)

// Switch is what one switch must be told. What is unknown is left at its zero value.
type Switch struct {
	// Title heads the output.
	Title string
	// ASN is 0 if unknown.
	ASN uint32
	// Routes are all that nodes may announce.
	Routes []Route
	// Policy names the user's policy between switches, for the advice on it. It may be empty.
	Policy string
	// Group names the user's peer group, if the nodes are neighbours in it already.
	Group string
	// Nodes is nil for a switch that needs no new sessions.
	Nodes *Nodes
	// Notes are things for the reader to check or fill in.
	Notes []string
}

// Incomplete reports whether a value is unknown that the sessions with the nodes need.
func (s Switch) Incomplete() bool {
	n := s.Nodes
	return n != nil && (s.ASN == 0 || n.lacksPorts() || n.lacksAddresses() || slices.Contains(n.Subnets, netip.Prefix{}))
}

// Route is an entry of a prefix list.
type Route struct {
	netip.Prefix
	// OrLonger also matches every prefix inside this one.
	OrLonger bool
}

// Nodes describes a switch's sessions with nodes.
type Nodes struct {
	// ASNs is empty if any AS may come.
	ASNs []uint32
	// Dialled are the switch's own addresses, as far as they are known.
	Dialled []netip.Addr
	// Subnets are where numbered sessions come from.
	Subnets []netip.Prefix
	// Ports face unnumbered nodes.
	Ports      []string
	Unnumbered bool
	TCPPort    uint16
	IBGP       bool
	Multihop   bool
	// Passive nodes wait for the switch to dial them, at Addresses or on Ports.
	Passive   bool
	Addresses []netip.Addr
	// Admit is true if the user has found that the switch has no other use for Ports and Addresses.
	Admit bool
	// Password is empty if there is none, or if it is hidden.
	Password        string
	PasswordHidden  bool
	BFD             spec.BFD
	GracefulRestart bool
	SendDefault     bool
}

func (n *Nodes) lacksPorts() bool     { return n.Unnumbered && len(n.Ports) == 0 }
func (n *Nodes) lacksAddresses() bool { return n.Passive && !n.Unnumbered && len(n.Addresses) == 0 }

// AwaitsCheck reports whether the text must leave Ports and Addresses alone. No format has a command
// that adds a neighbour only if it is new, so one for an existing neighbour would take it over.
func (n *Nodes) AwaitsCheck() bool { return !n.Admit && len(n.Ports)+len(n.Addresses) > 0 }

// AS is the nodes' AS number, or a placeholder if they have several.
func (n *Nodes) AS() string {
	if len(n.ASNs) != 1 {
		return "<NODE-ASN>"
	}
	return fmt.Sprint(n.ASNs[0])
}

// Options give what a configuration does not say about its switches.
type Options struct {
	// Peers names the BGPPeers that make up one switch. Left empty, each address is a switch.
	Peers []string
	// Spine asks for a switch with no nodes.
	Spine   bool
	ASN     uint32
	Subnets []netip.Prefix
	Ports   []string
	// Addresses are those of passive nodes.
	Addresses []netip.Addr
	// Admit says that none of Ports and Addresses is a neighbour of the switch, other than anyvip's.
	Admit bool
	// Group is the peer group that the nodes are in already.
	Group string
	// Prefixes are accepted, with all inside them, beside the configured addresses.
	Prefixes      []netip.Prefix
	Policy        string
	ShowPasswords bool
}

var (
	portName   = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_./:-]{0,63}$`)
	policyName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.:-]{0,62}$`)
	// These are the characters that all the formats read alike without quoting.
	plainPassword = regexp.MustCompile(`^[A-Za-z0-9!#$%&()*+,./:;<=>@^_{}~\[\]-]+$`)
)

// Switches works out the switches that a configuration needs.
func Switches(config spec.Config, o Options) ([]Switch, error) {
	base := Switch{ASN: o.ASN, Policy: o.Policy, Group: o.Group, Routes: routes(config, o.Prefixes)}
	if len(base.Routes) == 0 {
		return nil, errors.New("the configuration lists no addresses or pools to accept: give their ranges with --prefix")
	}
	for _, a := range config.Advertisements {
		if o.Prefixes == nil && (a.PodCIDRs || a.ServiceCIDRs || a.Services != nil && config.Pools == nil) {
			base.note("The ranges of VIPAdvertisement %s are not in this configuration, and will be refused: give them with --prefix.", a.Name)
		}
	}
	for flag, name := range map[string]string{"--policy": o.Policy, "--peer-group": o.Group} {
		if name != "" && !policyName.MatchString(name) {
			return nil, fmt.Errorf("%s %q must be up to 63 letters, digits, '-', '_', '.' and ':'", flag, name)
		}
	}
	for _, port := range o.Ports {
		if !portName.MatchString(port) {
			return nil, fmt.Errorf("--port %q is not the name of one interface", port)
		}
	}
	if o.Admit && len(o.Ports)+len(o.Addresses) == 0 {
		return nil, errors.New("--admit is for the neighbours that --port or --node names")
	}
	if o.Spine {
		base.Title = "a spine"
		return []Switch{base}, nil
	}
	if o.Group != "" {
		base.Title = "a switch that has the nodes as neighbours"
		return []Switch{base}, nil
	}

	groups, err := group(config.Peers, o.Peers)
	if err != nil {
		return nil, err
	}
	if len(groups) > 1 && (o.ASN != 0 || len(o.Subnets)+len(o.Ports)+len(o.Addresses) > 0) {
		return nil, fmt.Errorf("--asn, --subnet, --port and --node describe one switch: choose it with --peer (%s)", names(config.Peers))
	}
	var switches []Switch
	for _, peers := range groups {
		s := base
		if err := s.setNodes(peers, config.Secrets, o); err != nil {
			return nil, fmt.Errorf("BGPPeer %s: %w", names(peers), err)
		}
		switches = append(switches, s)
	}
	return switches, nil
}

func routes(config spec.Config, prefixes []netip.Prefix) (all []Route) {
	for _, a := range config.Advertisements {
		for _, addr := range a.Addresses {
			all = append(all, Route{Prefix: netip.PrefixFrom(addr, addr.BitLen())})
		}
	}
	for _, pool := range config.Pools {
		prefixes = slices.Concat(prefixes, pool.CIDRs)
	}
	for _, p := range prefixes {
		all = append(all, Route{Prefix: p.Masked(), OrLonger: !p.IsSingleIP()})
	}
	slices.SortFunc(all, func(a, b Route) int { return a.Compare(b.Prefix) })
	return slices.Compact(all)
}

// group sorts peers into switches, or returns the one switch of the chosen peers.
// Several peers have the same address when their nodes are in different ASes.
func group(peers []spec.Peer, chosen []string) (groups [][]spec.Peer, err error) {
	if len(chosen) > 0 {
		var one []spec.Peer
		for _, name := range chosen {
			i := slices.IndexFunc(peers, func(p spec.Peer) bool { return p.Name == name })
			if i < 0 {
				return nil, fmt.Errorf("there is no BGPPeer %q; the configuration has: %s", name, names(peers))
			}
			one = append(one, peers[i])
		}
		for _, p := range peers {
			if !slices.Contains(chosen, p.Name) && slices.ContainsFunc(one, func(q spec.Peer) bool { return sameSwitch(p, q) }) {
				one = append(one, p)
			}
		}
		return [][]spec.Peer{one}, nil
	}
	for _, p := range peers {
		if i := slices.IndexFunc(groups, func(g []spec.Peer) bool { return sameSwitch(p, g[0]) }); i >= 0 {
			groups[i] = append(groups[i], p)
		} else if !p.Address.IsLoopback() {
			groups = append(groups, []spec.Peer{p})
		}
	}
	if groups == nil {
		return nil, errors.New("the configuration has no BGPPeer that is a switch")
	}
	return groups, nil
}

func sameSwitch(p, q spec.Peer) bool { return p.Address.IsGlobalUnicast() && p.Address == q.Address }

func names(peers []spec.Peer) string {
	var all []string
	for _, p := range peers {
		all = append(all, p.Name)
	}
	return strings.Join(all, ", ")
}

// setNodes fills in the sessions with the nodes that use these peers.
func (s *Switch) setNodes(peers []spec.Peer, secrets spec.Secrets, o Options) error {
	first := peers[0]
	n := &Nodes{Subnets: slices.Clone(o.Subnets), Ports: o.Ports, TCPPort: first.Port, IBGP: first.IBGP(), Multihop: first.Multihop}
	n.Passive, n.Addresses, n.Admit = first.Passive, o.Addresses, o.Admit
	s.Title, s.Nodes = "BGPPeer "+names(peers), n
	asns, numbered := map[uint32]bool{}, false
	for _, p := range peers {
		if p.Port != n.TCPPort || p.IBGP() != n.IBGP || p.Multihop != n.Multihop || p.Passive != n.Passive || !samePassword(p, first) {
			return errors.New("peers of one switch must agree in port, multihop, passive, passwordSecretRef, and in being iBGP or eBGP")
		}
		s.ASN = cmp.Or(s.ASN, p.PeerASN)
		if p.PeerASN != 0 && p.PeerASN != s.ASN {
			return fmt.Errorf("one switch cannot be both AS %d and AS %d", s.ASN, p.PeerASN)
		}
		asns[p.LocalASN] = true
		n.Dialled = append(n.Dialled, p.Address)
		if p.BFD.Enabled() && (!n.BFD.Enabled() || p.BFD.Interval < n.BFD.Interval) {
			n.BFD = p.BFD
		}
		n.GracefulRestart = n.GracefulRestart || p.GracefulRestartTime > 0
		n.SendDefault = n.SendDefault || p.AcceptDefaultRoute
		if p.Interface != "" || p.Address.Zone() != "" {
			n.Unnumbered = true
			continue
		}
		numbered = true
		if len(o.Subnets) == 0 && !p.Passive {
			s.addSubnetOf(p)
		}
		if p.DefaultGateway {
			s.note("If the gateway's address is shared, as by MLAG or VRRP, list each switch's own address in a BGPPeer instead.")
		}
	}
	if !slices.ContainsFunc(peers, func(p spec.Peer) bool { return p.LocalASNFrom.IsSet() }) {
		n.ASNs = slices.Sorted(maps.Keys(asns))
	}
	for i, subnet := range n.Subnets {
		n.Subnets[i] = subnet.Masked()
	}
	slices.SortFunc(n.Subnets, netip.Prefix.Compare)
	n.Subnets = slices.Compact(n.Subnets)

	switch {
	case s.ASN != 0 && asns[s.ASN] && !n.IBGP:
		return fmt.Errorf("AS %d is the nodes' own: for iBGP, set peerASN to it", s.ASN)
	case !n.Unnumbered && len(o.Ports) > 0:
		return errors.New("--port is for unnumbered and link-local peers: give this one --subnet")
	case !numbered && len(o.Subnets) > 0:
		return errors.New("--subnet is not for unnumbered or link-local peers: give this one --port")
	case len(o.Addresses) > 0 && (!n.Passive || !numbered):
		return errors.New("--node is for passive peers with an address or a gateway")
	case n.Passive && len(o.Subnets) > 0:
		return errors.New("a switch cannot dial a subnet: give a passive peer's nodes with --node")
	case n.lacksPorts():
		s.note("Give the ports that face the nodes with --port.")
	case n.lacksAddresses():
		s.note("The switch must dial each node: give their addresses with --node.")
	case n.AwaitsCheck():
		s.note("The nodes are not admitted. See that no port or address of theirs is a neighbour already: if one is, " +
			"render with --peer-group. For FRR and BIRD, --admit then writes the commands that admit them.")
	}
	if s.ASN == 0 {
		s.note("Give the switch's AS number with --asn.")
	}
	return s.setPassword(first, secrets, o.ShowPasswords)
}

func samePassword(p, q spec.Peer) bool {
	a, b := p.PasswordRef, q.PasswordRef
	return a == b || a != nil && b != nil && *a == *b
}

func (s *Switch) addSubnetOf(p spec.Peer) {
	subnet := p.SourceSubnet
	switch {
	case subnet.IsValid():
	case p.DefaultGateway || p.Multihop:
		s.note("Give the nodes' subnet with --subnet.")
	default:
		bits := 64
		if p.Address.Is4() {
			bits = 24
		}
		subnet, _ = p.Address.Prefix(bits)
		s.note("The nodes' subnet is taken to be %v. If it is not, give --subnet.", subnet)
	}
	s.Nodes.Subnets = append(s.Nodes.Subnets, subnet)
}

func (s *Switch) setPassword(p spec.Peer, secrets spec.Secrets, show bool) (err error) {
	ref := p.PasswordRef
	if ref == nil {
		return nil
	}
	if !show {
		s.Nodes.PasswordHidden = true
		s.note("The password is left out. It is key %s of Secret %s, and --show-passwords prints it.", ref.Key, ref.Name)
		return nil
	}
	s.Nodes.Password, err = p.Password(secrets)
	if err == nil && !plainPassword.MatchString(s.Nodes.Password) {
		err = errors.New("the password holds a space, quote, backslash, '?', '|' or non-ASCII character, " +
			"which a switch may misread: leave out --show-passwords and enter it there by hand")
	}
	return err
}

func (s *Switch) note(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(s.Notes, text) {
		s.Notes = append(slices.Clip(s.Notes), text) // Clip copies the list, which the switches share at first.
	}
}
