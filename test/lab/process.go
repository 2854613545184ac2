package lab

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
)

// Process is a program running on a host. It ends with the lab at the latest.
type Process struct {
	lab  *Lab
	name string
	log  string
	cmd  *exec.Cmd
	done chan struct{}
}

// Start runs a program on the host in the background. Use env(1) to give it variables.
func (h *Host) Start(program string, args ...string) *Process {
	h.lab.t.Helper()
	return h.StartCommand(filepath.Base(program), h.Command(program, args...))
}

// StartCommand is Start for a command made by Command. The name labels its log.
func (h *Host) StartCommand(name string, cmd *exec.Cmd) *Process {
	l := h.lab
	l.t.Helper()
	log, err := os.CreateTemp(h.Dir, name+"-*.log")
	l.must(err)
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Setpgid = true
	l.must(cmd.Start())

	p := &Process{lab: l, name: fmt.Sprintf("%s on %s", name, h.Name), log: log.Name(), cmd: cmd, done: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // Wait reports the exit code.
		close(p.done)
	}()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.processes = append(l.processes, p)
	return p
}

// PID returns the process's ID, which is also that of its process group.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Log returns all that the process has printed.
func (p *Process) Log() string {
	data, _ := os.ReadFile(p.log)
	return string(data)
}

// Running reports whether the process has yet to exit.
func (p *Process) Running() bool {
	select {
	case <-p.done:
		return false
	default:
		return true
	}
}

// Signal signals the process and its children.
func (p *Process) Signal(signal syscall.Signal) {
	if p.Running() {
		_ = syscall.Kill(-p.PID(), signal) // It may have just exited.
	}
}

// Wait waits for the process to exit, and returns its exit code, or -1 if a signal ended it.
func (p *Process) Wait() int {
	p.lab.t.Helper()
	p.lab.Until(p.name+" exits", func() bool { return !p.Running() })
	return p.cmd.ProcessState.ExitCode()
}

// Stop sends SIGTERM and returns the exit code.
func (p *Process) Stop() int {
	p.lab.t.Helper()
	p.Signal(syscall.SIGTERM)
	return p.Wait()
}

// Kill sends SIGKILL and waits for the process to go.
func (p *Process) Kill() {
	p.lab.t.Helper()
	p.Signal(syscall.SIGKILL)
	p.Wait()
}

// await waits until check passes, and gives up at once if the process exits.
func (p *Process) await(check func() error) {
	p.lab.t.Helper()
	p.lab.Wait(func() error {
		if !p.Running() {
			p.lab.t.Fatalf("%s exited: %v", p.name, p.cmd.ProcessState)
		}
		return check()
	})
}
