package decide

import (
	"strings"
	"testing"

	"anyvip.dev/anyvip/internal/spec/manifest"
)

func TestWhichEditsNeedATurn(t *testing.T) {
	id := func(more, password string) uint32 {
		objects, err := manifest.Parse("test", strings.NewReader(
			"{apiVersion: anyvip.dev/v1alpha1, kind: BGPPeer, metadata: {name: leaf}, spec: {address: 10.1.0.1, localASN: 65101, "+more+"}}"))
		if err != nil {
			t.Fatal(err)
		}
		return sessionsID(objects.Config.Peers[0], []byte(password))
	}
	for more, needsTurn := range map[string]bool{
		"port: 179, holdTime: 9000ms, bfd: {enabled: true}": false, "keepaliveTime: 1s, med: 5, bfd: {interval: 1s}": false,
		"holdTime: 30s": true, "peerASN: 65001": true, "bfd: {enabled: false}": true, "sourceSubnet: 10.1.0.0/25": true,
	} {
		if got := id(more, "secret\n") != id("", "secret"); got != needsTurn {
			t.Errorf("%s needs a turn: got %v", more, got)
		}
	}
	if id("", "old") == id("", "new") {
		t.Error("a new password needs no turn")
	}
}
