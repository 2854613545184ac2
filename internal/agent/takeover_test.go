package agent

import (
	"net/netip"
	"testing"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/spec"
)

func TestTakingOverMustDropNothingFromTheSpeakersFiles(t *testing.T) {
	speaker := v1alpha1.NodeStatus{
		VIPs: []v1alpha1.VIPStatus{
			{Advertisement: "api", Address: "10.200.0.1", State: v1alpha1.VIPAnnounced},
			{Advertisement: "since-deleted-from-the-api", Generation: 3, Address: "10.200.0.2", State: v1alpha1.VIPAnnounced},
		},
		Sessions: []v1alpha1.SessionStatus{{Peer: "leaf", Address: "10.1.0.1", State: v1alpha1.SessionEstablished}},
	}
	api := []spec.Advertisement{{Name: "api"}}
	for want, config := range map[string]spec.Config{
		"VIPAdvertisement api": {},
		"BGPPeer leaf":         {Advertisements: api},
		"":                     {Advertisements: api, Peers: []spec.Peer{{Name: "renamed", Address: netip.MustParseAddr("10.1.0.1")}}},
	} {
		if got := unknownTo(config, speaker); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
