package spec

import (
	"fmt"
	"math"
	"net/netip"
	"regexp"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"anyvip.dev/anyvip/api/v1alpha1"
)

// Peer is a valid BGPPeer. Exactly one of Address, Interface and DefaultGateway is set.
type Peer struct {
	Name       string
	Generation int64
	Labels     labels.Set
	Nodes      labels.Selector

	Address        netip.Addr // with a zone if link-local
	Interface      string     // a pattern for path.Match
	DefaultGateway bool
	SourceSubnet   netip.Prefix
	PasswordRef    *v1alpha1.SecretKeyRef
	MaxPrefixes    int // 0: not stated
	// LocalASNFrom and RouterIDFrom say where a node has values of its own. ForNode applies them.
	LocalASNFrom, RouterIDFrom NodeValue

	SessionOptions
}

// SessionOptions are the settings that every session with a peer shares.
type SessionOptions struct {
	Port                uint16
	LocalASN            uint32
	PeerASN             uint32 // 0: any but LocalASN
	PrependASN          uint32
	RouterID            netip.Addr // invalid: the session chooses
	MED                 MED
	Passive             bool
	Multihop            bool
	HoldTime            time.Duration
	KeepaliveTime       time.Duration
	GracefulRestartTime time.Duration // 0: off
	BFD                 BFD
	AcceptDefaultRoute  bool
}

// AtOpen keeps only the options that are fixed when a session opens. To change one of them takes a reset.
func (o SessionOptions) AtOpen() SessionOptions {
	o.PrependASN, o.MED, o.BFD, o.AcceptDefaultRoute, o.KeepaliveTime = 0, MED{}, BFD{}, false, 0
	return o
}

// MED is the attribute MULTI_EXIT_DISC; the zero value sends none.
type MED struct {
	Value uint32
	Set   bool
}

// BFD holds BFD's timers; the zero value is off.
type BFD struct {
	Interval   time.Duration
	Multiplier uint8
}

// Enabled reports whether BFD is on.
func (b BFD) Enabled() bool { return b != BFD{} }

// IBGP reports whether both ends are in one AS.
func (o SessionOptions) IBGP() bool { return o.PeerASN != 0 && o.PeerASN == o.LocalASN }

// maxPassword is the kernel's TCP_MD5SIG_MAXKEYLEN.
const maxPassword = 80

// ErrPasswordTooLong is the fault of a password that the kernel would refuse.
var ErrPasswordTooLong = fmt.Errorf("longer than the %d bytes that TCP-MD5 allows", maxPassword)

// Password returns the peer's TCP-MD5 key, or "" if it uses none.
func (p Peer) Password(secrets Secrets) (string, error) {
	if p.PasswordRef == nil {
		return "", nil
	}
	password, err := secrets.Get(*p.PasswordRef)
	if len(password) > maxPassword {
		return "", fmt.Errorf("key %q of Secret %q is %w", p.PasswordRef.Key, p.PasswordRef.Name, ErrPasswordTooLong)
	}
	return password, err
}

var (
	linkName    = regexp.MustCompile(`^[A-Za-z0-9_.-]{1,15}$`)
	linkPattern = regexp.MustCompile(`^([A-Za-z0-9_.*?-]|\[([A-Za-z0-9](-[A-Za-z0-9])?)+\])+$`)
)

// ParsePeer validates a BGPPeer. The Peer is usable only if there are no errors.
func ParsePeer(obj *v1alpha1.BGPPeer) (Peer, field.ErrorList) {
	p, s := &parser{}, &obj.Spec
	p.meta(&obj.ObjectMeta)
	p.exactlyOne(specPath, "address, interface and defaultGateway", s.Address != "", s.Interface != "", s.DefaultGateway)
	peer := Peer{
		Name:           obj.Name,
		Generation:     obj.Generation,
		Labels:         obj.Labels,
		Nodes:          p.selector(specPath.Child("nodeSelector"), s.NodeSelector),
		Interface:      s.Interface,
		DefaultGateway: s.DefaultGateway,
		PasswordRef:    s.PasswordSecretRef,
		MaxPrefixes:    int(number(p, specPath.Child("maxPrefixes"), s.MaxPrefixes, 0, 1, math.MaxInt32)),
		LocalASNFrom:   p.nodeValue(specPath.Child("localASNFrom"), s.LocalASNFrom),
		RouterIDFrom:   p.nodeValue(specPath.Child("routerIDFrom"), s.RouterIDFrom),
		SessionOptions: p.sessionOptions(s),
	}
	if s.Address != "" {
		peer.Address = p.peerAddress(specPath.Child("address"), s.Address)
	}
	if s.Interface != "" && (len(s.Interface) > 64 || !linkPattern.MatchString(s.Interface)) {
		p.invalid(specPath.Child("interface"), s.Interface, `must be a link's name, or a pattern such as "ens*" or "eth[0-3]"`)
	}
	direct := s.Interface != "" || s.DefaultGateway || peer.Address.Zone() != ""
	if s.Multihop && direct {
		p.forbidden(specPath.Child("multihop"), "needs a routable address")
	}
	if s.Multihop && s.AcceptDefaultRoute {
		p.forbidden(specPath.Child("acceptDefaultRoute"), "a multihop peer cannot be a gateway")
	}
	if s.SourceSubnet != "" {
		peer.SourceSubnet = p.sourceSubnet(specPath.Child("sourceSubnet"), s.SourceSubnet, peer)
	}
	if s.PasswordSecretRef != nil {
		p.secretRef(specPath.Child("passwordSecretRef"), s.PasswordSecretRef)
	}
	return peer, p.errs
}

func (p *parser) peerAddress(path *field.Path, s string) netip.Addr {
	a, ok := p.address(path, s)
	needsZone := a.Is6() && a.IsLinkLocalUnicast()
	switch {
	case !ok:
	case needsZone && !linkName.MatchString(a.Zone()):
		p.invalid(path, s, "a link-local address needs its interface, as in fe80::1%%ens1")
	case !needsZone && a.Zone() != "":
		p.invalid(path, s, "only a link-local address takes an interface")
	case !a.IsGlobalUnicast() && !a.IsLinkLocalUnicast() && !a.IsLoopback():
		p.invalid(path, s, "must be a unicast address")
	}
	return a
}

func (p *parser) sourceSubnet(path *field.Path, s string, peer Peer) netip.Prefix {
	subnet, err := netip.ParsePrefix(s)
	switch {
	case err != nil || subnet.Addr().Is4In6():
		p.invalid(path, s, "must be a subnet such as 10.1.0.0/24")
	case peer.Interface != "":
		p.forbidden(path, "an unnumbered peer uses the link-local address")
	case peer.Address.IsValid() && peer.Address.Is4() != subnet.Addr().Is4():
		p.invalid(path, s, "must be of the same IP family as address")
	}
	return subnet.Masked()
}

func (p *parser) sessionOptions(s *v1alpha1.BGPPeerSpec) SessionOptions {
	o := SessionOptions{
		Port:                uint16(number(p, specPath.Child("port"), s.Port, 179, 1, math.MaxUint16)),
		PeerASN:             p.asn(specPath.Child("peerASN"), s.PeerASN, 0),
		PrependASN:          p.asn(specPath.Child("prependASN"), s.PrependASN, 65534),
		MED:                 MED{uint32(number(p, specPath.Child("med"), s.MED, 0, 0, math.MaxUint32)), s.MED != nil},
		Passive:             s.Passive,
		Multihop:            s.Multihop,
		HoldTime:            p.seconds(specPath.Child("holdTime"), s.HoldTime, 9*time.Second, 3*time.Second),
		GracefulRestartTime: p.seconds(specPath.Child("gracefulRestartTime"), s.GracefulRestartTime, 5*time.Second, 0),
		BFD:                 p.bfd(specPath.Child("bfd"), s.BFD),
		AcceptDefaultRoute:  s.AcceptDefaultRoute,
	}
	o.KeepaliveTime = p.duration(specPath.Child("keepaliveTime"), s.KeepaliveTime, o.HoldTime/3, time.Second, o.HoldTime/2)
	if s.RouterID != "" {
		var ok bool
		o.RouterID, ok = parseRouterID(s.RouterID)
		if !ok {
			p.invalid(specPath.Child("routerID"), s.RouterID, "must be an IPv4 address other than 0.0.0.0")
		}
	}
	if s.LocalASN == 0 {
		if s.LocalASNFrom == nil {
			p.required(specPath.Child("localASN"), "set the nodes' AS number, or localASNFrom")
		}
		return o
	}
	o.LocalASN = p.asn(specPath.Child("localASN"), &s.LocalASN, 0)
	if o.IBGP() && o.PrependASN == o.LocalASN {
		p.invalid(specPath.Child("prependASN"), o.PrependASN, "must differ from localASN, or the peer drops less preferred routes as loops")
	}
	return o
}

// asTrans stands in for a 4-byte AS number in 2-byte fields (RFC 6793).
const asTrans = 23456

func (p *parser) asn(path *field.Path, v *int64, fallback int64) uint32 {
	n := number(p, path, v, fallback, 1, math.MaxUint32-1)
	if n == asTrans {
		p.invalid(path, n, "is reserved (AS_TRANS): write the real 4-byte AS number")
	}
	return uint32(n)
}

func (p *parser) bfd(path *field.Path, s *v1alpha1.BFD) BFD {
	if s == nil {
		s = &v1alpha1.BFD{}
	}
	b := BFD{
		Interval:   p.duration(path.Child("interval"), s.Interval, 150*time.Millisecond, 10*time.Millisecond, 10*time.Second),
		Multiplier: uint8(number(p, path.Child("multiplier"), s.Multiplier, 3, 2, math.MaxUint8)),
	}
	if s.Enabled != nil && !*s.Enabled {
		return BFD{}
	}
	return b
}
