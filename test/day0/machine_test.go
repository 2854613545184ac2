// Package day0 tests installs: the files that anyvip renders are booted on lab hosts.
package day0

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/test/lab"
)

func read(t testing.TB, path ...string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	lab.Must(t, err)
	return string(data)
}

func write(t testing.TB, path, content string) string {
	t.Helper()
	lab.Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	lab.Must(t, os.WriteFile(path, []byte(content), 0o644))
	return path
}

// machine is a lab host with a disk of its own, on which the real Ignition, systemd and podman run.
type machine struct {
	*lab.Node
	t    testing.TB
	lab  *lab.Lab
	disk string
	init *lab.Process
}

func newMachine(t testing.TB, f *lab.Fabric, rack int, name string) *machine {
	m := &machine{Node: f.Racks[rack].AddNode(name), t: t, lab: f.Lab}
	m.disk = filepath.Join(m.Dir, "disk")
	m.CutOff()
	m.wipeDisk(f)
	return m
}

// wipeDisk leaves on the disk only what lets podman run in the lab.
func (m *machine) wipeDisk(f *lab.Fabric) {
	lab.Must(m.t, os.RemoveAll(m.disk))
	for path, content := range map[string]string{
		"policy.json":     `{"default": [{"type": "insecureAcceptAnything"}]}`,
		"storage.conf":    "[storage]\ndriver = 'vfs'\nrunroot = '/run/containers'\ngraphroot = '/var/lib/containers'\n",
		"containers.conf": "[engine]\ncgroup_manager = 'cgroupfs'\nevents_logger = 'none'\n",
		"registries.conf": fmt.Sprintf("[[registry]]\nlocation = '%s:5000'\ninsecure = true\n", f.Client.Addr),
	} {
		m.WriteFile("disk/etc/containers/"+path, content)
	}
}

// ignite checks an Ignition config and boots from it.
func (m *machine) ignite(config string) {
	m.t.Helper()
	m.Run("ignition-validate", m.WriteFile("disk/config.ign", config))
	m.powerOn()
}

func (m *machine) powerOn() {
	m.t.Helper()
	cmd := m.Command("unshare", "--mount", "--pid", "--uts", "--ipc", "--cgroup", "--kill-child",
		"sh", "-c", read(m.t, "testdata/boot.sh"), "boot", m.disk, m.Name)
	cgroup := m.newCgroup()
	defer cgroup.Close()
	cmd.SysProcAttr = &syscall.SysProcAttr{UseCgroupFD: true, CgroupFD: int(cgroup.Fd())}
	m.Reconnect()
	m.init = m.StartCommand("console", cmd)
}

// newCgroup makes a cgroup for systemd to manage, and empties and removes it when the test ends.
func (m *machine) newCgroup() *os.File {
	m.t.Helper()
	root, _, _ := strings.Cut(m.Run("findmnt", "--noheadings", "--output=TARGET", "--types=cgroup2"), "\n")
	dir, err := os.MkdirTemp(root, "anyvip-")
	lab.Must(m.t, err)
	m.t.Cleanup(func() {
		lab.Must(m.t, os.WriteFile(filepath.Join(dir, "cgroup.kill"), []byte("1"), 0))
		m.lab.Wait(func() error {
			var dirs []string
			_ = filepath.WalkDir(dir, func(path string, e fs.DirEntry, err error) error {
				if err == nil && e.IsDir() {
					dirs = append(dirs, path)
				}
				return nil
			})
			var err error
			for _, path := range slices.Backward(dirs) {
				err = os.Remove(path)
			}
			return err
		})
	})
	f, err := os.Open(dir)
	lab.Must(m.t, err)
	return f
}

// powerOff ends the machine with no word to anyone. others are its processes that systemd did not start.
func (m *machine) powerOff(others ...*lab.Process) {
	m.t.Helper()
	m.CutOff()
	for _, p := range append(others, m.init) {
		p.Kill()
	}
	_ = m.Command("ip", "link", "delete", "anyvip0").Run() // It may not exist.
}

// try runs a program inside the machine.
func (m *machine) try(args ...string) (string, error) {
	children, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", m.init.PID()))
	systemd, err := strconv.Atoi(strings.TrimSpace(string(children)))
	if err != nil {
		return "", fmt.Errorf("%s is not running", m.Name)
	}
	out, err := m.Command("nsenter", append([]string{"--target", strconv.Itoa(systemd), "--mount", "--pid", "--uts", "--cgroup"}, args...)...).CombinedOutput()
	if err != nil {
		err = fmt.Errorf("on %s: %v: %w: %s", m.Name, args, err, out)
	}
	return strings.TrimSpace(string(out)), err
}

func (m *machine) run(args ...string) string {
	m.t.Helper()
	out, err := m.try(args...)
	lab.Must(m.t, err)
	return out
}

// waitUnit waits until a property of the agent's unit has the value.
func (m *machine) waitUnit(property, value string) {
	m.t.Helper()
	m.lab.Wait(func() error {
		if !m.init.Running() {
			m.t.Fatalf("%s has halted", m.Name)
		}
		if got, err := m.try("systemctl", "show", "--value", "--property", property, "anyvip-agent"); got != value {
			return fmt.Errorf("on %s, %s is %q, not %q (%w)", m.Name, property, got, value, err)
		}
		return nil
	})
}

// waitAgent waits until the agent runs, and has systemd check its unit.
func (m *machine) waitAgent() {
	m.t.Helper()
	m.waitUnit("SubState", "running")
	if out := m.run("systemd-analyze", "verify", "/etc/systemd/system/anyvip-agent.service"); out != "" {
		m.t.Errorf("systemd-analyze verify on %s: %s", m.Name, out)
	}
}

// waitStatus waits until check accepts what the CLI that came with the agent reports.
func (m *machine) waitStatus(what string, check func(v1alpha1.NodeStatus) bool) {
	m.t.Helper()
	m.lab.Wait(func() error {
		var status v1alpha1.NodeStatus
		out, _ := m.try("/usr/local/bin/anyvip", "status", "--state-dir=/var/lib/anyvip", "-o", "json")
		if json.Unmarshal([]byte(out), &status) != nil || !check(status) {
			return fmt.Errorf("the status of %s does not show %s: %s", m.Name, what, out)
		}
		return nil
	})
}
