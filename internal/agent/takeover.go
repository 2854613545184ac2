package agent

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/agent/health"
	"anyvip.dev/anyvip/internal/agent/source"
	"anyvip.dev/anyvip/internal/spec"
)

// canTakeOver says why this agent would do worse than the one that speaks now. A pod sees
// less of the host than a day-0 agent, and installing the operator must drop no VIP.
func (a *agent) canTakeOver(ctx context.Context, other otherAgent) error {
	if a.api == nil {
		return nil
	}
	if a.api.Snapshot() == nil {
		return errors.Join(source.ErrNotRead, a.api.Err())
	}
	config := a.newSource(source.ReadStored(a.dir.Load), func(string, any) {}).Config() // Only the speaker may write to the state folder.
	for _, adv := range config.Advertisements {
		for _, c := range adv.Credentials() {
			if c.File == "" || !adv.Nodes.Matches(config.Node.Labels) {
				continue
			}
			if _, err := health.ReadCredential(c, nil); err != nil {
				return fmt.Errorf("a check of VIPAdvertisement %s would fail here (%w): move its file to /etc/anyvip, or to a Secret", adv.Name, err)
			}
		}
	}
	speaker, err := other.Status(ctx)
	if missing := unknownTo(config.Config, speaker); missing != "" {
		return fmt.Errorf("it has %s from a file that this agent does not read: move the file to /etc/anyvip, or create the object in the API", missing)
	}
	return err
}

// unknownTo names an object from the speaker's files that is at work, and that config has nothing in place of.
func unknownTo(config spec.Config, speaker v1alpha1.NodeStatus) string {
	for _, v := range speaker.VIPs {
		addr, _ := netip.ParseAddr(v.Address)
		if v.Generation == 0 && v.State == v1alpha1.VIPAnnounced && !slices.ContainsFunc(config.Advertisements, func(a spec.Advertisement) bool {
			return a.Name == v.Advertisement || slices.Contains(a.Addresses, addr)
		}) {
			return "VIPAdvertisement " + v.Advertisement
		}
	}
	for _, s := range speaker.Sessions {
		if s.Generation == 0 && s.State == v1alpha1.SessionEstablished && !slices.ContainsFunc(config.Peers, func(p spec.Peer) bool {
			return p.Name == s.Peer || p.Address.String() == s.Address
		}) {
			return "BGPPeer " + s.Peer
		}
	}
	return ""
}
