package day0

import (
	"os"
	"path/filepath"
	"testing"

	"anyvip.dev/anyvip/test/lab"
)

const apiURL = "https://" + lab.VIP + ":6443/version"

func TestSystemdUnit(t *testing.T) {
	t.Parallel()
	f := lab.NewFabric(t, lab.Options{Router: lab.BIRD})
	m := newMachine(t, f, 0, "server1")
	mustAnyvip(t, "render", "systemd", "--config", initPlain(t), "--role=control-plane", "--dir", m.disk)
	lab.Must(t, os.Chmod(m.WriteFile("disk/var/usrlocal/bin/anyvip-agent", read(t, lab.Binary(t, "anyvip-agent"))), 0o755))
	m.Run("systemctl", "--root", m.disk, "enable", "anyvip-agent")
	m.ServeWith(6443, lab.BackendOptions{TLS: true})
	m.powerOn()
	m.waitAgent()
	f.Client.WaitAnswers(apiURL, m.Name)

	status, _ := m.CLI("status", "--state-dir", filepath.Join(m.disk, "var/lib/anyvip"), "-o", "json")
	wantText(t, status, `"node": "server1"`)

	t.Log("The watchdog replaces an agent that hangs.")
	m.run("systemctl", "kill", "--signal=STOP", "anyvip-agent")
	m.waitUnit("NRestarts", "1")
	f.Spine.WaitBFD(m.Name)
	f.Client.WaitAnswers(apiURL, m.Name)

	t.Log("Stopping the unit leaves nothing behind.")
	m.run("systemctl", "stop", "anyvip-agent")
	m.waitUnit("Result", "success")
	f.Spine.WaitVia(lab.VIP)
	if m.HasAddress(lab.VIP) {
		t.Error("the VIP is still on the host")
	}
}
