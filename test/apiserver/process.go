package apiserver

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"anyvip.dev/anyvip/test/lab"
)

// Process is a program that runs beside the server, until it is stopped or the test ends.
type Process struct {
	cmd     *exec.Cmd
	logPath string
	done    chan struct{}
}

// RunManager starts the anyvip-manager binary at path, under its shipped service account.
func (s *Server) RunManager(path string, args ...string) *Process {
	s.t.Helper()
	return s.run(path, append([]string{"--kubeconfig", s.Manager().Kubeconfig(), "--agent-image=localhost/anyvip:dev"}, args...)...)
}

func (s *Server) run(path string, args ...string) *Process {
	s.t.Helper()
	log, err := os.CreateTemp(s.dir, "*.log")
	lab.Must(s.t, err)
	defer log.Close()
	p := &Process{exec.Command(path, args...), log.Name(), make(chan struct{})}
	p.cmd.Stdout, p.cmd.Stderr = log, log
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	lab.Must(s.t, p.cmd.Start())
	go func() {
		_ = p.cmd.Wait()
		close(p.done)
	}()
	s.t.Cleanup(func() {
		p.Stop(syscall.SIGKILL)
		crashed := p.cmd.ProcessState.Exited()
		lines := strings.Split(p.Log(), "\n")
		if s.t.Failed() && (crashed || filepath.Base(path) == "anyvip-manager") {
			s.t.Logf("end of the log of %s:\n%s", filepath.Base(path), strings.Join(lines[max(0, len(lines)-12):], "\n"))
		}
	})
	return p
}

// PID is the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Stop sends a signal and waits for the process to end.
func (p *Process) Stop(signal syscall.Signal) {
	_ = p.cmd.Process.Signal(signal)
	<-p.done
}

// Log returns all that the process has printed.
func (p *Process) Log() string {
	b, _ := os.ReadFile(p.logPath)
	return string(b)
}
