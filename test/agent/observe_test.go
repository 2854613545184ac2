package agent_test

import (
	"regexp"
	"testing"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/test/lab"
)

func TestOneReasonShowsEverywhere(t *testing.T) {
	t.Parallel()
	r := newRack(t, lab.Options{}, 1)
	shows := func(text string, patterns ...string) {
		t.Helper()
		for _, pattern := range patterns {
			if !regexp.MustCompile(pattern).MatchString(text) {
				t.Errorf("no match for %s in:\n%s", pattern, text)
			}
		}
	}
	table := func() string {
		out, _ := r.n1.CLI("status", "--state-dir", r.n1.StateDir())
		return out
	}
	if out, code := r.n1.CLI("status", "--state-dir", r.n1.StateDir()); code == 0 {
		t.Errorf("status succeeds with no agent: %s", out)
	}

	r.announce(r.config())
	r.n1.Agent.WaitStatus(func(s v1alpha1.NodeStatus) bool { return s.Sessions[0].BFD == v1alpha1.BFDUp })
	shows(table(), `leaf1 .*10\.1\.0\.1 .*Established .*Up`, `10\.200\.0\.1 .*Announced`)
	metrics := r.n1.Page("/metrics")
	shows(metrics, `anyvip_session_up\{.*peer="leaf1".*\} 1`, `anyvip_bfd_up\{.*\} 1`, `anyvip_check_passing\{.*\} 1`,
		`anyvip_vip_state\{address="10\.200\.0\.1".*state="Announced"\} 1`)

	r.n1.Backend.Kill()
	r.leaf.Stop()
	r.n1.Agent.WaitVIP(lab.VIP, v1alpha1.VIPWithdrawn, reason.BackendRefused)
	r.n1.Agent.WaitSession("leaf1", v1alpha1.SessionDown, reason.PeerRefused)
	metrics = r.n1.Page("/metrics")
	for _, text := range []string{table(), metrics, r.n1.Agent.Log()} {
		shows(text, "BackendRefused", "PeerRefused")
	}
	shows(metrics, `anyvip_session_up\{.*\} 0`, `anyvip_check_passing\{.*\} 0`)

	r.n1.Page("/healthz") // passes with no switch and no backend
}
