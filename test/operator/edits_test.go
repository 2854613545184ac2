package operator

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/test/lab"
)

func TestAPIObjectsLieOverFiles(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1, lab.Options{})
	s.nodes[0].start(s.fabric.Peers() + advertise("api", lab.VIP))
	s.waitAll(lab.VIP)
	s.fabric.Wait(func() error { return contains(s.mustAnyvip("status"), "api 10.200.0.1 file True 1/1 nodes announcing") })

	t.Log("the same objects in the API change nothing at the switch, nor does their deletion")
	route, sessionsHeld := s.leaf.Watch(lab.VIP), s.leaf.HoldSessions()
	s.Apply(s.fabric.Peers() + advertise("api", lab.VIP))
	s.waitStatus(vip, "api", "Ready=True")
	s.waitStatus(peer, "leaf1", "Ready=True")
	s.kubectl("delete", "bgppeers,vips", "--all")
	s.nodes[0].agent.WaitStatus(func(s v1alpha1.NodeStatus) bool { return s.VIPs[0].Generation == 0 && s.Sessions[0].Generation == 0 })
	lab.Must(t, lab.Expect(len(route()) == 1, "the route changed: %v", route()))
	sessionsHeld()

	t.Log("a different one replaces the file's, until anyvip is uninstalled")
	s.Apply(advertise("api", secondVIP))
	s.waitAll(secondVIP)
	s.leaf.WaitVia(lab.VIP)
	s.kubectl("delete", "crd", "vipadvertisements.anyvip.dev")
	s.waitAll(lab.VIP)
	s.leaf.WaitVia(secondVIP)
}

func TestStatusSaysWhyNothingIsAnnounced(t *testing.T) {
	t.Parallel()
	s := newSite(t, 2, lab.Options{})
	s.kubectl("label", "nodes", "--all", "node.kubernetes.io/exclude-from-external-load-balancers=")
	s.leaf.CutOff()
	s.Apply(s.fabric.Peers() + advertise("api", lab.VIP, "nodeSelector: {matchLabels: {name: n1}}") +
		lab.Manifest(peer, "elsewhere", "address: 10.9.0.1", "localASN: 65109"))
	s.startAgents()

	s.waitStatus(peer, "leaf1", "0/2 sessions; Ready=False/PeerUnreachable")
	s.waitStatus(peer, "elsewhere", "0/0 sessions; Ready=False/NoNodes")
	s.waitStatus(vip, "api", "0/1 nodes announcing; Ready=False/NoSession")
	s.waitEvents("Warning PeerUnreachable leaf1", "Warning NoSession api")
	lab.Must(t, contains(s.nodes[0].Page("/metrics"), `reason="PeerUnreachable"`, `reason="NoSession"`))
	why := s.mustAnyvip("why", "api")
	lab.Must(t, contains(why, "n1 10.200.0.1 Withdrawn NoSession", "Not selected: n2", "n1 BGPPeer leaf1 PeerUnreachable", "PeerUnreachable: The switch does not answer"))

	t.Log("the label that excludes a node from load balancers does not concern static VIPs")
	s.leaf.Reconnect()
	s.leaf.WaitVia(lab.VIP, "n1")
	s.waitStatus(vip, "api", "1/1 nodes announcing; Ready=True")
}

func TestOneBadObjectBlocksNoOther(t *testing.T) {
	t.Parallel()
	s := startSite(t, 1)
	n := s.nodes[0]
	// Only an API server that lacks some of the rules lets a bad object in.
	s.kubectl("delete", "validatingadmissionpolicybinding", "anyvip-selectors")
	const badSelector = "nodeSelector: {matchLabels: {name: 'n 1'}}"
	s.fabric.Wait(func() error {
		_, err := s.Admin.Kubectl(advertise("api", lab.VIP, badSelector)+advertise("bad", "10.200.0.3", badSelector), "apply", "-f", "-")
		return err
	})
	s.Apply(advertise("new", secondVIP))
	check := func() {
		t.Helper()
		s.waitAll(secondVIP)
		s.waitAll(lab.VIP)
		s.waitStatus(vip, "api", "1/1 nodes announcing; Ready=False/InvalidObject", "nodeSelector")
		s.waitStatus(vip, "bad", "Ready=False/InvalidObject")
		s.waitStatus(vip, "new", "Ready=True", "Degraded=False")
		lab.Must(t, lab.Expect(s.leaf.Via("10.200.0.3") == nil, "the bad object is announced"))
	}
	check()
	s.waitEvents("Warning InvalidObject api")

	s.powerCut(n)
	n.start("")
	check()

	s.Apply(advertise("api", lab.VIP))
	s.waitStatus(vip, "api", "Ready=True", "Degraded=False")
}

// Each node has a BGPPeer of its own for the one switch, and gets a different edit.
func TestEditThatCostsTheLastSession(t *testing.T) {
	t.Parallel()
	s := newSite(t, 4, lab.Options{})
	s.createPassword()
	peers := func(edits map[string]string) (manifests string) {
		for _, n := range s.nodes {
			spec := map[string]string{"address": s.leaf.Addr.String(), "localASN": "65101", "nodeSelector": "{matchLabels: {name: " + n.Name + "}}"}
			if key, value, ok := strings.Cut(edits[n.Name], ": "); ok {
				spec[key] = value
			}
			var lines []string
			for key, value := range spec {
				lines = append(lines, key+": "+value)
			}
			manifests += lab.Manifest(peer, "for-"+n.Name, lines...)
		}
		return manifests
	}
	s.Apply(peers(nil) + advertise("api", lab.VIP))
	s.startAgents()
	s.waitStatus(vip, "api", "4/4 nodes announcing")
	for _, n := range s.nodes {
		// A version counts as working once its session has lasted a moment.
		n.agent.WaitStatus(func(s v1alpha1.NodeStatus) bool { return time.Since(s.Sessions[0].Since.Time) > 4*time.Second })
		n.agent.WaitSiblings(3)
	}

	route := s.leaf.Watch(lab.VIP)
	edits := map[string]string{"n1": "peerASN: 65099", "n2": "address: 10.1.9.1", "n3": "nodeSelector: {matchLabels: {name: typo}}", "n4": usePassword}
	s.Apply(peers(edits))
	edited := time.Now()
	for _, name := range []string{"n1", "n2", "n4"} {
		s.waitStatus(peer, "for-"+name, "1/1 sessions; Ready=False/RolledBack")
	}
	// A narrower selector takes effect, since the VIP has other nodes.
	s.leaf.WaitVia(lab.VIP, "n1", "n2", "n4")
	s.waitEvents("Warning RolledBack for-n1")
	changes := route()
	took := changes[len(changes)-1].At.Sub(edited)
	t.Logf("all routes were back after %v", took)
	// The three harmed nodes have 13 s each, in turn: 1 s to lower their routes, 10 s of trial and 2 s back.
	lab.Must(t, lab.Expect(took < time.Minute, "the roll-backs took %v", took))
	if slices.ContainsFunc(changes, func(c lab.Change) bool { return len(c.Via) == 0 }) {
		t.Errorf("the VIP had no route: %v", changes)
	}
	delete(edits, "n3")
	s.Apply(peers(edits))
	s.waitAll(lab.VIP)

	t.Log("the roll-back outlasts a reboot")
	s.powerCut(s.nodes[0])
	s.nodes[0].start("")
	s.waitAll(lab.VIP)

	t.Log("a correction clears it")
	edits["n1"] = fmt.Sprint("peerASN: ", s.leaf.ASN)
	s.Apply(peers(edits))
	s.waitStatus(peer, "for-n1", "Ready=True")

	t.Log("once the switch wants the password too, that edit goes through")
	s.leaf.Stop()
	s.leaf.Options.Password = password
	s.leaf.CutOff() // FRR listens a moment before it has read the password.
	s.leaf.Start()
	s.leaf.Reconnect()
	s.waitStatus(peer, "for-n4", "1/1 sessions; Ready=True")
	s.leaf.WaitVia(lab.VIP, "n4")
}

func TestPasswordShowsNowhere(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1, lab.Options{Password: password})
	n := s.nodes[0]
	s.Apply(s.fabric.Peers(usePassword) + advertise("api", lab.VIP))
	s.kubectl("create", "secret", "generic", "bgp", "-n", "default", "--from-literal=password="+password)
	n.start("")
	s.waitStatus(peer, "leaf1", "Ready=False/SecretMissing", `"bgp"`)
	s.kubectl("create", "secret", "generic", "bgp", "-n", namespace, "--from-literal=password="+strings.Repeat(password, 4))
	s.waitStatus(peer, "leaf1", "Ready=False", "longer than")
	s.kubectl("patch", "secret", "bgp", "-n", namespace, "-p", `{"stringData": {"password": "`+password+`"}}`)
	s.waitAll(lab.VIP)
	s.waitEvents("Warning SecretMissing leaf1", "Normal Established leaf1")

	local, _ := n.CLI("status", "--state-dir", n.StateDir(), "-o", "json")
	for where, text := range map[string]string{
		"the agent's log":   n.agent.Log(),
		"the manager's log": s.manager.Log(),
		"the metrics":       n.Page("/metrics"),
		"the API":           s.kubectl("get", "anyvip,events", "-A", "-o", "yaml"),
		"the CLI":           local + s.mustAnyvip("status", "-o", "json") + s.mustAnyvip("why", "api", "-o", "json"),
	} {
		if text == "" || strings.Contains(text, password) || strings.Contains(text, base64.StdEncoding.EncodeToString([]byte(password))) {
			t.Errorf("%s is empty or has the password:\n%s", where, text)
		}
	}
}
