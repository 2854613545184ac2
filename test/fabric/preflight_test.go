package fabric_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"anyvip.dev/anyvip/internal/cli/preflight"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/test/lab"
)

// patient is for runs that end as soon as all is well.
const patient = "--timeout=1m"

// check runs preflight, and wants exactly these findings besides the good ones. Each is written
// "result name Reason", with any text that its message must hold after a colon.
func check(t *testing.T, n *lab.Node, config string, flags []string, want ...string) {
	t.Helper()
	out, code := n.CLI(append([]string{"preflight", "--config", n.WriteFile("try.yaml", config), "--state-dir", n.StateDir(), "-o", "json"}, flags...)...)
	var report struct {
		Passed   bool
		Findings []preflight.Finding
	}
	if err := json.NewDecoder(strings.NewReader(out)).Decode(&report); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	got := slices.DeleteFunc(report.Findings, func(f preflight.Finding) bool {
		return f.Result == preflight.OK || f.Result == preflight.Skipped && f.Reason == reason.NoSiblingKey // These configs have none.
	})
	if !slices.EqualFunc(got, want, func(f preflight.Finding, want string) bool {
		head, text, _ := strings.Cut(want, ": ")
		return head == fmt.Sprintf("%s %s %s", f.Result, f.Name, f.Reason) && strings.Contains(f.Message, text)
	}) {
		t.Errorf("want %q, got:\n%s", want, out)
	}
	fails := slices.ContainsFunc(want, func(w string) bool {
		return strings.HasPrefix(w, "error") || strings.HasPrefix(w, "warning") && slices.Contains(flags, "--strict")
	})
	if report.Passed == fails || (code != 0) != fails {
		t.Errorf("passed: %v, exit code %d", report.Passed, code)
	}
}

func TestPreflightPassesAndDisturbsNothing(t *testing.T) {
	lab.EachRouter(t, func(t *testing.T, router lab.Router) {
		f := lab.NewFabric(t, lab.Options{Router: router})
		leaf, servers := f.Spine, f.AddServers(1, 1)
		n1, n2 := servers[0], servers[1]
		config := f.Peers(lab.PatientBFD) + lab.Manifest("BGPPeer", "rack9", "address: 10.9.0.1", "localASN: 65109") + lab.Advertisement()
		const elsewhere = "skipped rack9 NotSelected"
		silent := leaf.Hold(lab.VIP)
		check(t, n1.Node, config, []string{patient, "--strict"}, elsewhere)
		silent()
		f.Until("its session is gone", func() bool { return leaf.Established() == nil })

		n1.StartAgent(config).WaitVIP(lab.VIP, "Announced", "")
		answers(f.Client, "n1")
		defer leaf.Hold(lab.VIP)()
		undisturbed := leaf.HoldSessions()
		check(t, n1.Node, config, nil, "skipped leaf1 AgentRunning", elsewhere)
		check(t, n1.Node, config, []string{"--state-dir", n1.Dir, "--joining", "--timeout=1s"}, "error leaf1 SessionClash: anyvip-agent", elsewhere)
		undisturbed()

		check(t, n2.Node, config, []string{patient}, elsewhere, "error api AddressInUse", "error api AddressInUse")
		check(t, n2.Node, config, []string{patient, "--joining"}, elsewhere)
	})
}

func TestPreflightNamesWhatIsWrong(t *testing.T) {
	t.Parallel()
	tor := func(name string, spec ...string) string {
		return lab.Manifest("BGPPeer", name, append(spec, "localASN: 65101")...)
	}
	const leaf, password = "address: 10.1.0.1", "passwordSecretRef: {name: md5, key: key}"
	for name, c := range map[string]struct {
		options lab.Options
		peers   string
		flags   []string
		want    []string
	}{
		"no peer": {peers: tor("a", "address: 10.9.0.1"), want: []string{"skipped a NotSelected", "error  NoPeer: 10.1.0.11/24"}},
		"no session": {
			peers: tor("a", "address: 10.1.0.99") + tor("b", leaf, "peerASN: 64999") + tor("c", `address: "2001:db8:1::1"`, "port: 1179") +
				tor("d", "address: 10.1.0.98", "passwordSecretRef: {name: absent, key: key}"),
			want: []string{"error c PeerRefused", "error a PeerUnreachable", "error b WrongPeerASN: 65001", "error d SecretMissing: absent"},
		},
		"wrong own AS":      {options: lab.Options{IBGP: true}, peers: tor("a", leaf), want: []string{"error a WrongLocalASN"}},
		"wrong password":    {options: lab.Options{Password: "other"}, peers: tor("a", leaf, password), want: []string{"error a PasswordMismatch: differs"}},
		"lacking password":  {options: lab.Options{Password: "other"}, peers: tor("a", leaf), want: []string{"error a PasswordMismatch: wants"}},
		"needless password": {peers: tor("a", leaf, password), want: []string{"error a PasswordMismatch: has none"}},
		"plain switch": {
			options: lab.Options{NoBFD: true, NoGracefulRestart: true}, peers: tor("a", leaf), flags: []string{"--strict"},
			want: []string{"warning a NoBFD", "warning a NoGracefulRestart"},
		},
		"missing routes": {
			options: lab.Options{IPv4Only: true}, peers: tor("a", leaf, "bfd: {enabled: false}", "acceptDefaultRoute: true"),
			want: []string{"error a NoDefaultRoute", "error a FamilyMissing: IPv6"},
		},
		"strict rp_filter": {
			options: lab.Options{DualToR: true}, peers: tor("a", leaf, lab.PatientBFD) + tor("b", "address: 10.1.1.1", lab.PatientBFD), flags: []string{patient},
			want: []string{"error b ReversePathFilter: eth1"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c.options.Router = lab.BIRD
			n1 := lab.NewFabric(t, c.options).Racks[0].AddNode("n1")
			n1.Sysctl("net.ipv4.conf.all.rp_filter=1")
			check(t, n1, c.peers+lab.Advertisement()+lab.Secret("md5", "key", "ours"), append([]string{"--timeout=4s"}, c.flags...), c.want...)
		})
	}
}

func TestPreflightFindsAnUnnumberedPeer(t *testing.T) {
	t.Parallel()
	f, peers := build(t, lab.Options{Router: lab.BIRD, Unnumbered: true}, unnumbered, false, "")
	check(t, f.AddServers(1)[0].Node, peers+lab.Advertisement(), []string{patient, "--strict"})
}
