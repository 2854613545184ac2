package lab

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"slices"
	"strings"

	"anyvip.dev/anyvip/api/v1alpha1"
)

// Agent is a running anyvip-agent.
type Agent struct {
	*Process
	Host *Host
}

// StateDir is the state folder of the agents that StartAgent runs on the host.
func (h *Host) StateDir() string { return filepath.Join(h.Dir, "state") }

// Configure writes, or replaces, the file that the host's agents read, and returns its folder.
func (h *Host) Configure(manifests string) string {
	h.lab.t.Helper()
	return filepath.Dir(h.WriteFile("config/anyvip.yaml", manifests))
}

// StartAgent runs an agent named after the host, with further flags if given. Unless manifests is
// empty, they become its --config.
func (h *Host) StartAgent(manifests string, flags ...string) *Agent {
	h.lab.t.Helper()
	return h.startAgent(testBinary(h.lab.t, "anyvip-agent"), manifests, flags)
}

// StartPlainAgent is StartAgent with no race detector, for a test that judges the agent's memory. If
// a wrapper such as unshare is given, it runs with the agent's command as its further arguments.
func (h *Host) StartPlainAgent(manifests string, wrapper ...string) *Agent {
	h.lab.t.Helper()
	command := slices.Concat(wrapper, []string{Binary(h.lab.t, "anyvip-agent")}, h.agentFlags(manifests))
	return &Agent{Host: h, Process: h.Start(command[0], command[1:]...)}
}

func (h *Host) startAgent(program, manifests string, flags []string) *Agent {
	h.lab.t.Helper()
	return &Agent{Host: h, Process: h.Start(program, append(h.agentFlags(manifests), flags...)...)}
}

func (h *Host) agentFlags(manifests string) []string {
	h.lab.t.Helper()
	args := []string{"--node-name", h.Name, "--state-dir", h.StateDir()}
	if manifests != "" {
		args = append(args, "--config", h.Configure(manifests))
	}
	return args
}

// CLI runs anyvip on the host, and returns what it printed and its exit code.
func (h *Host) CLI(args ...string) (output string, code int) {
	h.lab.t.Helper()
	cmd := h.Command(Binary(h.lab.t, "anyvip"), args...)
	out, err := cmd.CombinedOutput()
	if cmd.ProcessState == nil {
		h.lab.must(err)
	}
	return string(out), cmd.ProcessState.ExitCode()
}

// WaitStatus waits until check accepts the status of the agent that speaks for the host, and
// returns that status. A nil check accepts any.
func (a *Agent) WaitStatus(check func(v1alpha1.NodeStatus) bool) v1alpha1.NodeStatus {
	a.lab.t.Helper()
	var status v1alpha1.NodeStatus
	a.await(func() error {
		status = v1alpha1.NodeStatus{}
		out, _ := a.Host.CLI("status", "--state-dir", a.Host.StateDir(), "-o", "json")
		if err := json.Unmarshal([]byte(out), &status); err != nil || check != nil && !check(status) {
			return fmt.Errorf("status of %s is not as expected: %s", a.Host.Name, out)
		}
		return nil
	})
	return status
}

// waitEntry returns the first entry that fits, once one list of the agent's status has one.
func waitEntry[E any](a *Agent, list func(v1alpha1.NodeStatus) []E, fits func(E) bool) E {
	a.lab.t.Helper()
	entries := list(a.WaitStatus(func(s v1alpha1.NodeStatus) bool { return slices.ContainsFunc(list(s), fits) }))
	return entries[slices.IndexFunc(entries, fits)]
}

// WaitVIP waits until the agent reports the address in that state, for that reason.
func (a *Agent) WaitVIP(address string, state v1alpha1.VIPState, reason v1alpha1.Reason) v1alpha1.VIPStatus {
	a.lab.t.Helper()
	return waitEntry(a, func(s v1alpha1.NodeStatus) []v1alpha1.VIPStatus { return s.VIPs },
		func(v v1alpha1.VIPStatus) bool { return v.Address == address && v.State == state && v.Reason == reason })
}

// WaitSession waits until the agent reports a session with the BGPPeer in that state, for that reason.
func (a *Agent) WaitSession(peer string, state v1alpha1.SessionState, reason v1alpha1.Reason) v1alpha1.SessionStatus {
	a.lab.t.Helper()
	return waitEntry(a, func(s v1alpha1.NodeStatus) []v1alpha1.SessionStatus { return s.Sessions },
		func(s v1alpha1.SessionStatus) bool { return s.Peer == peer && s.State == state && s.Reason == reason })
}

// WaitProblem waits until the agent reports a problem with that reason.
func (a *Agent) WaitProblem(reason v1alpha1.Reason) v1alpha1.Problem {
	a.lab.t.Helper()
	return waitEntry(a, func(s v1alpha1.NodeStatus) []v1alpha1.Problem { return s.Problems },
		func(p v1alpha1.Problem) bool { return p.Reason == reason })
}

// Page returns a page, such as /metrics, of the agent that speaks for the host. It must answer 200.
func (h *Host) Page(path string) string {
	h.lab.t.Helper()
	body, err := h.page(path)
	h.lab.must(err)
	return body
}

func (h *Host) page(path string) (string, error) {
	response, err := h.Client(Patience).Get("http://127.0.0.1:9179" + path)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return string(body), cmp.Or(err, Expect(response.StatusCode == http.StatusOK, "%s of %s: %s: %s", path, h.Name, response.Status, body))
}

// WaitMetric waits until the metrics of the agent that speaks for the host hold the text.
func (h *Host) WaitMetric(text string) {
	h.lab.t.Helper()
	h.lab.Wait(func() error {
		metrics, err := h.page("/metrics")
		return cmp.Or(err, Expect(strings.Contains(metrics, text), "the metrics of %s lack %s", h.Name, text))
	})
}
