package chaos_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/test/lab"
)

func repeat(n int, item func(i int) string) string {
	var text strings.Builder
	for i := range n {
		text.WriteString(item(i))
	}
	return text.String()
}

// pastLimit is a file, and the words of its refusal.
type pastLimit struct{ name, text, want string }

// pastYAML must be refused wherever YAML is read.
func pastYAML() []pastLimit {
	const secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\nstringData:\n"
	return []pastLimit{
		{"a file too large", strings.Repeat("# a comment\n", 6<<20), "larger than the limit of"},
		{"a document too large", secret + "  a: " + strings.Repeat("x", 5<<20), "larger than the limit of 4 MiB"},
		{"many values", "[" + strings.Repeat("a,", 2_000_000) + "]", "more values than the limit of 500000"},
		{"nesting", strings.Repeat("[", 201) + "a" + strings.Repeat("]", 201), "deeper than the limit of 200"},
		{"endless nesting", strings.Repeat("[", 4_000_000), "deeper than the limit of 200"},
		{"nesting by aliases", "- &a0 x\n" + repeat(300, func(i int) string { return fmt.Sprintf("- &a%d [*a%d]\n", i+1, i) }), "deeper than the limit of 200"},
		{"aliases of aliases", "- &a0 x\n" + repeat(30, func(i int) string { return fmt.Sprintf("- &a%d [*a%d, *a%[2]d, *a%[2]d]\n", i+1, i) }), "more values than the limit of 500000"},
		{"aliases of a long text", secret + "  a: &a " + strings.Repeat("x", 2<<20) + "\n" + repeat(4000, func(i int) string { return fmt.Sprintf("  k%d: *a\n", i) }), "aliases written out, a document is larger"},
		{"many keys", repeat(300_000, func(i int) string { return fmt.Sprintf("k%d: a\n", i) }), "more keys than the limit of 5000"},
	}
}

// pastConfig must be refused among anyvip's resources.
func pastConfig() []pastLimit {
	objects := func(n int, kind string, spec func(i int) string) string {
		return repeat(n, func(i int) string { return lab.Manifest(kind, fmt.Sprint("o", i), spec(i)) })
	}
	return []pastLimit{
		{"one key again and again", strings.Repeat("k: a\n", 5000), "already defined"},
		{"aliases across documents", "{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {a: &a " + strings.Repeat("x", 2<<20) + "}}\n" +
			repeat(4000, func(i int) string {
				return fmt.Sprintf("---\n{apiVersion: v1, kind: Secret, metadata: {name: s%d}, stringData: {a: *a}}\n", i)
			}), "configuration is larger than the limit of"},
		{"objects", repeat(20_001, func(i int) string { return lab.Secret(fmt.Sprint("s", i), "a", "b") }), "more objects than the limit of 20000"},
		{"peers", objects(10_001, "BGPPeer", func(int) string { return "{address: 10.1.0.1, localASN: 1}" }), "more BGPPeers than the limit of 10000"},
		{"advertisements", objects(2001, "VIPAdvertisement", func(int) string { return "podCIDRs: true" }), "more VIPAdvertisements than the limit of 2000"},
		{"addresses", objects(1001, "VIPAdvertisement", twoAddresses), "more static addresses than the limit of 2000"},
		{"pools", objects(1001, "AddressPool", func(i int) string { return fmt.Sprintf("cidrs: ['2001:db8:%x::/64']", i) }), "more AddressPools than the limit of 1000"},
		{"a long list", objects(1, "VIPAdvertisement", func(int) string {
			return "{podCIDRs: true, preferredNodes: [" + repeat(300_000, func(i int) string { return fmt.Sprintf("n%d,", i) }) + "]}"
		}), "must have at most 3 items"},
		{"faults", strings.Repeat("---\nwords\n", 1<<20), "only the first 100 faults are shown"},
	}
}

func twoAddresses(i int) string {
	return fmt.Sprintf("{alwaysHealthy: true, addresses: ['2001:db8:ff:1::%x', '2001:db8:ff:2::%[1]x']}", i)
}

// TestInputPastALimit caps CPU time and not the clock, so that a loaded machine passes.
func TestInputPastALimit(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "input.yaml")
	refuse := func(c pastLimit, commands ...string) {
		lab.Must(t, os.WriteFile(path, []byte(c.text), 0o600))
		for _, command := range commands {
			cmd := exec.Command("prlimit", append(append([]string{"--data=" + fmt.Sprint(1<<30), "--cpu=10", lab.Binary(t, "anyvip")}, strings.Fields(command)...), path)...)
			out, _ := cmd.CombinedOutput()
			if cmd.ProcessState.ExitCode() != 1 || !strings.Contains(string(out), c.want) || len(out) > 64<<10 {
				t.Errorf("%s, %s: %v, want %q in:\n%.1000s", c.name, command, cmd.ProcessState, c.want, out)
			}
			t.Logf("%-26s %-21s %v of CPU", c.name, command, cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime())
		}
	}
	for _, c := range pastYAML() {
		refuse(c, "validate", "validate --clusters", "init --install-config")
	}
	for _, c := range pastConfig() {
		refuse(c, "validate")
	}
}

// TestFullTableFromASwitch has BIRD send 500,000 routes to an agent at its default timers.
func TestFullTableFromASwitch(t *testing.T) {
	t.Parallel()
	routes := 500_000
	if testing.Short() {
		routes /= 10
	}
	l := lab.New(t)
	leaf, n := l.Host("leaf"), l.Host("n1")
	l.Link(leaf, "n1", n, "eth0")
	leaf.IP("address add 10.1.0.1/24 dev n1")
	n.IP("address add 10.1.0.11/24 dev eth0")
	// A MED of its own keeps each route in an UPDATE of its own, which is the most work for the agent.
	leaf.StartBIRD(`router id 10.1.0.1;
protocol device {}
protocol kernel { ipv4 { export where source = RTS_BGP; }; }
protocol static table1 { disabled; ipv4;
` + repeat(routes, func(i int) string {
		return fmt.Sprintf("route %d.%d.%d.0/24 unreachable { bgp_med = %d; };\n", 20+i>>16, byte(i>>8), byte(i), i)
	}) + `}
protocol static fallback { disabled; ipv4; route 0.0.0.0/0 unreachable { bgp_med = 0; }; }
protocol bgp node { local as 65001; neighbor 10.1.0.11 as 65101; passive; ipv4 { import all; export filter { bgp_med = bgp_med; accept; }; }; }`)
	backend := n.Serve(80)
	agent := n.StartAgent(lab.Manifest("BGPPeer", "leaf", "address: 10.1.0.1", "localASN: 65101", "acceptDefaultRoute: true") + webAdvertisement("api", lab.VIP))
	leaf.WaitVia(lab.VIP, "10.1.0.11")
	since, before := agent.WaitSession("leaf", v1alpha1.SessionEstablished, "").Since, lab.ResidentMiB(t, agent.PID())

	leaf.BIRDC("enable table1")
	backend.Kill()
	leaf.WaitVia(lab.VIP)
	backend.Restore()
	l.Until("the table is sent", func() bool {
		return strings.Contains(leaf.BIRDC("show protocols all node"), fmt.Sprint(" ", routes, " exported"))
	})
	leaf.BIRDC("enable fallback")
	n.WaitVia("0.0.0.0/0", "10.1.0.1")
	leaf.WaitVia(lab.VIP, "10.1.0.11")

	after := lab.ResidentMiB(t, agent.PID())
	t.Logf("%d routes: %.0f MiB resident, then %.0f", routes, before, after)
	if now := agent.WaitStatus(nil).Sessions[0].Since; after > 1.5*before || len(n.Routes()) > 3 || !now.Equal(&since) {
		t.Errorf("the agent grew, kept routes (%d) or lost its session (at %v)", len(n.Routes()), now)
	}
}
