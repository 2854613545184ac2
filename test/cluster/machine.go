// Package cluster runs real kubelets, containerd and kube-proxy on the hosts of a lab.
package cluster

import (
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"anyvip.dev/anyvip/test/lab"
)

//go:embed boot.sh
var bootScript string

// Machine is a lab node with its own processes, host name, /etc, /run, /var/lib and
// /var/log. The lab's folder is writable too; all other files, the cgroups and the
// kernel-wide settings are read-only, so pods get no resource limits.
//
// All that runs on it ends with its first process, shims and mounts included.
type Machine struct {
	*lab.Node

	t    lab.T
	lab  *lab.Lab
	init *lab.Process
}

// NewMachine boots a machine on the node.
func NewMachine(t lab.T, l *lab.Lab, node *lab.Node) *Machine {
	t.Helper()
	m := &Machine{Node: node, t: t, lab: l}
	m.Boot()
	t.Cleanup(m.PowerOff)
	return m
}

// Boot starts the machine again after PowerOff, with its files and no programs.
func (m *Machine) Boot() {
	m.t.Helper()
	cmd := m.Node.Command("sh", "-c", bootScript, "boot", m.Path("/"), m.Name, m.lab.Dir)
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNS | syscall.CLONE_NEWPID | syscall.CLONE_NEWUTS | syscall.CLONE_NEWIPC}
	m.init = m.StartCommand("boot", cmd)
	m.lab.Until(m.Name+" has booted", func() bool {
		if !m.init.Running() {
			m.t.Fatalf("booting %s: %s", m.Name, m.init.Log())
		}
		return strings.Contains(m.init.Log(), "booted")
	})
}

// PowerOff kills all that runs on the machine. Its network namespace stays as it is.
func (m *Machine) PowerOff() { m.init.Kill() }

// CutPower is PowerOff as the network sees it too: the machine falls silent, and its VIPs are gone.
func (m *Machine) CutPower() {
	m.t.Helper()
	m.CutOff()
	m.PowerOff()
	m.IP("link delete anyvip0")
}

// Path is where the test finds a file of the machine's /etc, /var/lib or /var/log.
func (m *Machine) Path(path string) string { return filepath.Join(m.Dir, "root", path) }

// WriteFile writes a file below the machine's /etc, /var/lib or /var/log, and returns path.
func (m *Machine) WriteFile(path, content string) string {
	m.t.Helper()
	m.Node.WriteFile(filepath.Join("root", path), content)
	return path
}

// Command prepares a program to run on the machine.
func (m *Machine) Command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command("nsenter", append([]string{"--target", strconv.Itoa(m.init.PID()), "--mount", "--pid", "--uts", "--ipc", "--net", program}, args...)...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "TMPDIR=/run/tmp", "HOME=/run/tmp"}
	return cmd
}

// Start runs a program on the machine in the background.
func (m *Machine) Start(program string, args ...string) *lab.Process {
	m.t.Helper()
	return m.StartCommand(filepath.Base(program), m.Command(program, args...))
}

// Run runs a program on the machine, which must succeed, and returns its output.
func (m *Machine) Run(program string, args ...string) string {
	m.t.Helper()
	out, err := output(m.Command(program, args...))
	lab.Must(m.t, err)
	return out
}

func output(cmd *exec.Cmd) (string, error) {
	out, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s", cmd, err, out)
	}
	return string(out), err
}
