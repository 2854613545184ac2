package decide

import (
	"fmt"
	"net/netip"
	"slices"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/reason"
)

// filesAlone is what the node's files would do without the API's objects. A new
// node starts from such files, and every node falls back on them at an uninstall.
type filesAlone struct {
	// serveVIPs is true if the node serves an advertisement that the files have too.
	serveVIPs bool
	// lacking is an address of one of those advertisements that the files would not announce here.
	lacking  *VIP
	sessions []Session
}

func planFilesAlone(p *plan) (f filesAlone) {
	files := p.config.FilesAlone
	if files == nil {
		return f
	}
	f.sessions = Sessions(files.Peers, files.Secrets, p.config.Node, *p.host)
	named, announced := map[string]bool{}, map[netip.Addr]bool{}
	for _, v := range VIPs(files.Advertisements, p.config.Node, *p.host, f.sessions) {
		named[v.Name] = true
		announced[v.Address] = announced[v.Address] || v.Excluded.OK() && !v.Suspend
	}
	for _, v := range p.vips {
		if !named[v.Name] || !v.Excluded.OK() || v.Suspend {
			continue
		}
		f.serveVIPs = true
		if f.lacking == nil && !announced[v.Address] {
			f.lacking = &v
		}
	}
	return f
}

// problems judges the files' peers by the sessions that are established, since only those are known to suit the switches.
func (f filesAlone) problems(inForce []Session, announced Announced) []v1alpha1.Problem {
	outdated := func(format string, args ...any) []v1alpha1.Problem {
		return []v1alpha1.Problem{{Reason: reason.FilesOutdated, Message: "without the API's objects, the node's files " + fmt.Sprintf(format, args...)}}
	}
	if f.lacking != nil {
		return outdated("would not announce %v of VIPAdvertisement %s", f.lacking.Address, f.lacking.Name)
	}
	var unmatched string
	for _, working := range inForce {
		state := announced.Of(working)
		if !f.serveVIPs || !state.Established {
			continue
		}
		if slices.ContainsFunc(f.sessions, func(s Session) bool { return s.opensLike(working, state.ASN) }) {
			return nil
		}
		unmatched = working.Peer.Name
	}
	if unmatched == "" {
		return nil
	}
	return outdated("would open no session: none of their peers has the address, port, AS numbers and password of BGPPeer %s", unmatched)
}

// opensLike reports whether a switch that has accepted the working session, and has the given AS, would accept s.
func (s Session) opensLike(working Session, peerASN uint32) bool {
	ours, theirs := s.Peer, working.Peer
	return s.Blocked.OK() && s.ID() == working.ID() && s.Password == working.Password &&
		ours.Port == theirs.Port && ours.Passive == theirs.Passive &&
		ours.LocalASN == theirs.LocalASN && (ours.PeerASN == 0 || ours.PeerASN == peerASN)
}
