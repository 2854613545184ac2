package decide

import (
	"cmp"
	"net/netip"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/internal/spec"
)

// SessionState is what has become of a Session.
type SessionState struct {
	Established bool
	// Why says why the session is down or, if it is established, what it lacks.
	Why   reason.Why
	Since time.Time
	BFD   v1alpha1.BFDState
	Capabilities
	// Local is the session's own address.
	Local netip.Addr
	// Gateway4 and Gateway6 are the next hops of the default routes that the peer sent.
	Gateway4, Gateway6 netip.Addr
	// Learned is the limit for which the peer has last ended a session, if it has.
	Learned PrefixLimit
	// LeftOut is nil if the peer has room for all routes, and a new pointer whenever it changes.
	LeftOut *LeftOut
}

// Connecting is the state of a session before its first attempt has ended.
var Connecting = SessionState{Why: reason.Because(reason.Connecting, "connecting"), BFD: v1alpha1.BFDDown}

// Capabilities is what a peer's OPEN said.
type Capabilities struct {
	ASN        uint32
	IPv4, IPv6 bool
	// GracefulRestart is true if both ends offered it.
	GracefulRestart bool
	// ExtendedNextHop lets IPv4 routes have an IPv6 next hop.
	ExtendedNextHop bool
	FourByteASN     bool
}

// Selected reports whether an advertisement is meant for this session's peer.
func (s Session) Selected(adv *spec.Advertisement) bool { return adv.Peers.Matches(s.Peer.Labels) }

// Withholds says why this node must not send the route to an address over this session, which is one
// of all, although the advertisement selects it. The address is a static VIP or AnyAddress.
func (s Session) Withholds(adv *spec.Advertisement, addr netip.Addr, all []Session) reason.Why {
	if addr.Is6() && !s.NextHop6.IsValid() && (s.Remote.Is4() || s.Remote.IsLoopback()) {
		return reason.Because(reason.NoNextHop, "the node has no routable IPv6 address to give BGPPeer %s as next hop", s.Peer.Name)
	}
	if addr.Is4() && !s.NextHop4.IsValid() && s.Remote.IsLoopback() {
		return reason.Because(reason.NoNextHop, "the node has no routable IPv4 address to give BGPPeer %s as next hop", s.Peer.Name)
	}
	return s.filtered(adv, addr, all)
}

// PeerLacks says why the peer of an established session cannot take routes of one IP family.
func (s Session) PeerLacks(state SessionState, is4 bool) reason.Why {
	switch {
	case is4 && !state.IPv4:
		return reason.Why{Reason: reason.FamilyMissing, Message: "the peer has not enabled IPv4 unicast for this session"}
	case !is4 && !state.IPv6:
		return reason.Why{Reason: reason.FamilyMissing, Message: "the peer has not enabled IPv6 unicast for this session"}
	case is4 && !s.NextHop4.IsValid() && state.Local.Is6() && !state.ExtendedNextHop:
		return reason.Why{Reason: reason.NoNextHop, Message: "the link has no IPv4 address, and the peer has not enabled extended next hops (RFC 8950)"}
	}
	return reason.Why{}
}

// Status describes the session for the node's status.
func (s Session) Status(state SessionState) v1alpha1.SessionStatus {
	text := func(addr netip.Addr) string {
		b, _ := addr.MarshalText() // It is empty if the address is invalid.
		return string(b)
	}
	status := v1alpha1.SessionStatus{
		Peer: s.Peer.Name, Generation: s.Peer.Generation,
		Address: text(s.Remote), Interface: s.Link.Name, LocalAddress: text(cmp.Or(state.Local, s.Local)),
		LocalASN: int64(s.Peer.LocalASN), PeerASN: int64(cmp.Or(state.ASN, s.Peer.PeerASN)),
		State: v1alpha1.SessionDown, BFD: state.BFD, GracefulRestart: state.GracefulRestart,
		Reason: state.Why.Reason, Message: state.Why.Message, Since: metav1.NewTime(state.Since),
	}
	status.LeftOut = state.LeftOut.status()
	if state.Established {
		status.State = v1alpha1.SessionEstablished
	}
	if !s.Peer.BFD.Enabled() {
		status.BFD = v1alpha1.BFDOff
	}
	return status
}
