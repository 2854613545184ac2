package agent_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/test/lab"
)

const (
	bigLeafASN = 4242000042
	bigNodeASN = 4200000001
)

func wantBigASNs(t *testing.T, leaf *lab.Switch, vip string, agent *lab.Agent) {
	t.Helper()
	if paths := leaf.Paths(vip); len(paths) != 1 || !slices.Equal(paths[0].ASPath, []uint32{bigNodeASN}) {
		t.Errorf("paths: %+v", paths)
	}
	if s := agent.WaitSession("leaf1", v1alpha1.SessionEstablished, ""); s.LocalASN != bigNodeASN || s.PeerASN != bigLeafASN {
		t.Errorf("session: %+v", s)
	}
}

func TestAttributesReachTheSwitch(t *testing.T) {
	lab.EachRouter(t, func(t *testing.T, router lab.Router) {
		r := newRack(t, lab.Options{Router: router, LeafASN: bigLeafASN, NodeASN: bigNodeASN}, 1)
		r.announce(r.config(`communities: ["65000:100", "4200000001:1:2", no-export]`))
		wantBigASNs(t, r.leaf, lab.VIP, r.n1.Agent)
		for vip, nextHop := range map[string]any{lab.VIP: r.n1.Addr, lab.VIP6: r.n1.Addr6} {
			path := r.leaf.Paths(vip)[0]
			if path.NextHop != nextHop || !slices.Equal(path.Communities, []string{"65000:100", "65535:65281", "4200000001:1:2"}) {
				t.Errorf("%s: %+v", vip, path)
			}
		}
	})
}

func TestIBGP(t *testing.T) {
	lab.EachRouter(t, func(t *testing.T, router lab.Router) {
		r := newRack(t, lab.Options{Router: router, IBGP: true}, 2)
		r.announce(r.config("localPreference: 250"))
		r.waitAnswers("n1", "n2")
		if path := r.leaf.Paths(lab.VIP)[0]; path.LocalPref != 250 || path.ASPath != nil {
			t.Errorf("path: %+v", path)
		}

		r.n1.Configure(r.config("localPreference: 250", "standby: 1"))
		r.waitVia("n2")
		if path := r.leaf.Paths(lab.VIP)[0]; path.From != "n1" || !slices.Contains(path.ASPath, 65534) {
			t.Errorf("the standby's path: %+v", path)
		}
		r.servers[1].Backend.Kill()
		r.waitAnswers("n1")
	})
}

func TestOneFileServesEveryRack(t *testing.T) {
	t.Parallel()
	f := lab.NewFabric(t, lab.Options{Router: lab.BIRD, Racks: 2, FeedNodes: true})
	servers := f.AddServers(1, 2)
	before := servers[0].Routes()
	lab.Announce(servers, f.Peers(lab.PatientBFD)+lab.Advertisement()+
		static("elsewhere", otherVIP, "nodeSelector: {matchLabels: {role: worker}}")+
		static("unsent", "10.200.0.3", "peerSelector: {matchLabels: {tier: edge}}"), "--node-labels", "role=master")
	f.Client.WaitAnswers(lab.URL, "n1", "n2")

	for _, s := range servers {
		leaf := s.Rack.Leaf
		s.Agent.WaitVIP(otherVIP, v1alpha1.VIPWithdrawn, reason.NotSelected)
		s.Agent.WaitVIP("10.200.0.3", v1alpha1.VIPWithdrawn, reason.NoPeer)
		if sessions := s.Agent.WaitStatus(nil).Sessions; len(sessions) != 1 || sessions[0].Peer != leaf.Name {
			t.Errorf("%s has sessions %+v", s.Name, sessions)
		}
		for prefix, hops := range leaf.Routes() {
			if to := prefix.Addr().String(); hops[0].Node == s.Name && to != lab.VIP && to != lab.VIP6 {
				t.Errorf("%s announces %v", s.Name, prefix)
			}
		}
		// The backend and the metrics port, which is on loopback.
		for line := range strings.Lines(s.Run("ss", "-Htln")) {
			if address := strings.Fields(line)[3]; address != "*:80" && address != "127.0.0.1:9179" {
				t.Errorf("%s listens on %s", s.Name, address)
			}
		}
	}
	if after := servers[0].Routes(); fmt.Sprint(after) != fmt.Sprint(before) {
		t.Errorf("the node's routes changed from %v to %v", before, after)
	}
}

func TestPlainSwitchIsServedAtOnce(t *testing.T) {
	lab.EachRouter(t, func(t *testing.T, router lab.Router) {
		r := newRack(t, lab.Options{Router: router, IPv4Only: true, NoBFD: true}, 1)
		agent := r.n1.StartAgent(r.Peers() + lab.Advertisement())
		r.Client.WaitAnswers(lab.URL, "n1")
		agent.WaitVIP(lab.VIP6, v1alpha1.VIPWithdrawn, reason.FamilyMissing)

		// BFD that never comes up does no harm.
		defer r.leaf.HoldSessions()()
		defer r.leaf.Hold(lab.VIP)()
		r.n1.Backend.WaitProbes(16)
		if s := agent.WaitStatus(nil).Sessions[0]; s.BFD != v1alpha1.BFDDown || s.State != v1alpha1.SessionEstablished {
			t.Errorf("session: %+v", s)
		}
	})
}

func TestPassword(t *testing.T) {
	lab.EachRouter(t, func(t *testing.T, router lab.Router) {
		const password, wrong = "s3cret-k3y", "wr0ng-k3y"
		r := newRack(t, lab.Options{Router: router, Password: password}, 1)
		config := r.Peers(lab.PatientBFD, "passwordSecretRef: {name: tor-md5, key: key}") + lab.Advertisement()
		agent := r.n1.StartAgent(config, "--log-level", "debug")
		if s := agent.WaitSession("leaf1", v1alpha1.SessionDown, reason.SecretMissing); !strings.Contains(s.Message, "tor-md5") {
			t.Errorf("the Secret is not named: %+v", s)
		}
		if dialled := r.n1.Run("ss", "-Htan", "dport", "179"); dialled != "" {
			t.Errorf("it dials with no password: %s", dialled)
		}

		r.n1.Configure(config + lab.Secret("tor-md5", "key", wrong))
		agent.WaitStatus(func(s v1alpha1.NodeStatus) bool { return strings.Contains(s.Sessions[0].Message, "password") })
		r.n1.Configure(config + lab.Secret("tor-md5", "key", password+"\n"))
		r.waitAnswers("n1")

		metrics := r.n1.Page("/metrics")
		if shown := fmt.Sprint(agent.Log(), agent.WaitStatus(nil), metrics); strings.Contains(shown, password) || strings.Contains(shown, wrong) {
			t.Errorf("a password shows:\n%s", shown)
		}
	})
}

func TestSessionFaultsAreNamed(t *testing.T) {
	t.Parallel()
	r := newRack(t, lab.Options{}, 1)
	peer := func(spec ...string) string {
		return lab.Manifest("BGPPeer", "tor", append(spec, "localASN: 65101")...) + lab.Advertisement()
	}
	agent := r.n1.StartAgent(peer("address: 10.1.0.1", "peerASN: 64999"))
	if s := agent.WaitSession("tor", v1alpha1.SessionDown, reason.WrongPeerASN); !strings.Contains(s.Message, "65001") {
		t.Errorf("the switch's AS is not named: %+v", s)
	}
	r.n1.Configure(peer("address: 10.1.0.1", "port: 1179"))
	agent.WaitSession("tor", v1alpha1.SessionDown, reason.PeerRefused)
	r.n1.Configure(peer("address: 10.1.0.99"))
	agent.WaitSession("tor", v1alpha1.SessionDown, reason.PeerUnreachable)
	agent.WaitVIP(lab.VIP, v1alpha1.VIPWithdrawn, reason.NoSession)
	r.n1.Configure(peer("address: 10.9.0.1"))
	agent.WaitVIP(lab.VIP, v1alpha1.VIPWithdrawn, reason.NoPeer)
	r.n1.Configure(peer("address: 10.1.0.1"))
	r.waitVia("n1")
}

func TestSessionReturnsUnaided(t *testing.T) {
	lab.EachRouter(t, func(t *testing.T, router lab.Router) {
		r := newRack(t, lab.Options{Router: router}, 1)
		r.announce(r.Peers(lab.PatientBFD, "holdTime: 3s") + lab.Advertisement())

		t.Log("the switch drops the connection's packets, and BFD stays up")
		old := r.leaf.Connections()
		_, port, _ := strings.Cut(old[0], ":")
		r.leaf.Nft(fmt.Sprintf(`table inet lose {
			chain in { type filter hook input priority 0; tcp sport %[1]s drop; }
			chain out { type filter hook output priority 0; tcp dport %[1]s drop; }
		}`, port))
		r.Until("there is a new session", func() bool {
			now := r.leaf.Connections()
			return len(now) == 1 && now[0] != old[0] && len(r.leaf.Established()) == 1
		})
		r.waitAnswers("n1")

		t.Log("the switch restarts")
		r.leaf.Stop()
		r.n1.Agent.WaitSession("leaf1", v1alpha1.SessionDown, reason.PeerRefused)
		r.leaf.Start()
		r.waitAnswers("n1")

		t.Log("the link goes down")
		r.leaf.IP("link set n1 down")
		r.waitVia()
		r.n1.Agent.WaitSession("leaf1", v1alpha1.SessionDown, reason.PeerUnreachable)
		if !testing.Short() {
			time.Sleep(5 * time.Minute)
		}
		r.leaf.IP("link set n1 up")
		r.waitAnswers("n1")
		r.leaf.WaitBFD("n1")
	})
}
