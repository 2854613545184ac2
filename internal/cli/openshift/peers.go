package openshift

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"anyvip.dev/anyvip/internal/spec"
)

// bgpVIPConfig and bgpPeer are OpenShift's own way to list peers in install-config.yaml.
type (
	bgpVIPConfig struct {
		LocalASN    json.Number
		Peers       []bgpPeer
		Communities []string
	}
	bgpPeer struct {
		PeerAddress   string
		PeerASN, Port json.Number
		// These are text or not as the user quoted them. A password must be text:
		// YAML would turn 0123 or yes into something else.
		Password                                          any
		BFDEnabled, EBGPMultiHop, HoldTime, KeepaliveTime any
	}
)

// peer is a BGPPeer to be written. Values are checked with the finished config.
type peer struct {
	Name, Address, Interface string
	DefaultGateway           bool
	// Settings are empty where the default applies.
	ASN, Port, Password, BFD, Multihop, HoldTime, KeepaliveTime string
}

type peerList []*peer

// add appends p, or joins it with the same peer from another source.
func (l *peerList) add(p peer) error {
	i := slices.IndexFunc(*l, func(q *peer) bool {
		return q.Address == p.Address && q.Interface == p.Interface && q.DefaultGateway == p.DefaultGateway
	})
	if i < 0 {
		p.Name = l.freeName(p)
		*l = append(*l, &p)
		return nil
	}
	q := (*l)[i]
	var errs []error
	join := func(key string, have *string, next string) {
		if *have != "" && next != "" && *have != next {
			errs = append(errs, fmt.Errorf("peer %s is listed with two values of %s; make them agree", cmp.Or(p.Address, p.Interface), key))
		}
		*have = cmp.Or(*have, next)
	}
	join("peerASN", &q.ASN, p.ASN)
	join("port", &q.Port, p.Port)
	join("password", &q.Password, p.Password)
	join("bfdEnabled", &q.BFD, p.BFD)
	join("ebgpMultiHop", &q.Multihop, p.Multihop)
	join("holdTime", &q.HoldTime, p.HoldTime)
	join("keepaliveTime", &q.KeepaliveTime, p.KeepaliveTime)
	return errors.Join(errs...)
}

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

func (l peerList) freeName(p peer) string {
	base := "peer-" + cmp.Or(p.Address, p.Interface, "gateway")
	base = strings.TrimSuffix(notInName.ReplaceAllString(strings.ToLower(base), "-"), "-")
	name := base
	for n := 2; slices.ContainsFunc(l, func(q *peer) bool { return q.Name == name }); n++ {
		name = fmt.Sprintf("%s-%d", base, n)
	}
	return name
}

// peers gathers the peers of the flags and of the install-config.
func (o *InitOptions) peers() (peerList, error) {
	var list peerList
	var errs []error
	for _, flag := range o.Peers {
		address, asn, hasASN := strings.Cut(flag, "=")
		if _, err := strconv.ParseUint(asn, 10, 32); hasASN && err != nil {
			return nil, fmt.Errorf("--peer: %q is not an AS number", asn)
		}
		addr, err := parseAddr("--peer", address)
		errs = append(errs, err, list.add(peer{Address: addr.String(), ASN: asn}))
	}
	for _, pattern := range o.PeerInterfaces {
		errs = append(errs, list.add(peer{Interface: pattern}))
	}
	if o.PeerDefaultGateway {
		errs = append(errs, list.add(peer{DefaultGateway: true}))
	}
	for _, raw := range o.InstallConfig.bgpPeers() {
		p, err := raw.parse()
		if err != nil {
			return nil, err
		}
		errs = append(errs, list.add(p))
		if len(list) > spec.MaxPeers {
			return nil, fmt.Errorf("there are more peers than the limit of %d", spec.MaxPeers)
		}
	}
	for _, p := range list {
		if p.ASN == "" && o.PeerASN != 0 {
			p.ASN = fmt.Sprint(o.PeerASN)
		}
	}
	return list, errors.Join(errs...)
}

// bgpPeers lists every host's peers in one, since a peer applies only to the nodes that can reach it.
func (ic *InstallConfig) bgpPeers() (all []bgpPeer) {
	if ic == nil {
		return nil
	}
	if ic.bgp != nil {
		all = append(all, ic.bgp.Peers...)
	}
	for _, m := range ic.hosts {
		all = append(all, m.peers...)
	}
	return all
}

func (raw bgpPeer) parse() (peer, error) {
	addr, err := parseAddr("peerAddress", raw.PeerAddress)
	errs := []error{err}
	password, ok := raw.Password.(string)
	if !ok && raw.Password != nil {
		errs = append(errs, fmt.Errorf("peer %s: put its password in quotes", addr))
	}
	text := func(v any) string { return fmt.Sprint(cmp.Or[any](v, "")) }
	boolean := func(key string, v any) string {
		s := strings.ToLower(text(v))
		if s != "" && s != "true" && s != "false" {
			errs = append(errs, fmt.Errorf("peer %s: %s must be \"true\" or \"false\"", addr, key))
		}
		return s
	}
	duration := func(v any) string {
		if _, err := strconv.Atoi(text(v)); err == nil {
			return text(v) + "s"
		}
		return text(v)
	}
	p := peer{
		Address: addr.String(), ASN: raw.PeerASN.String(), Port: raw.Port.String(), Password: password,
		BFD: boolean("bfdEnabled", raw.BFDEnabled), Multihop: boolean("ebgpMultiHop", raw.EBGPMultiHop),
		HoldTime: duration(raw.HoldTime), KeepaliveTime: duration(raw.KeepaliveTime),
	}
	return p, errors.Join(errs...)
}
