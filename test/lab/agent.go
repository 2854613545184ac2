package lab

import (
	"encoding/json"
	"fmt"
	"path/filepath"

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
	args := []string{"--node-name", h.Name, "--state-dir", h.StateDir()}
	if manifests != "" {
		args = append(args, "--config", h.Configure(manifests))
	}
	return &Agent{Host: h, Process: h.Start(testBinary(h.lab.t, "anyvip-agent"), append(args, flags...)...)}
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
