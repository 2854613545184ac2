// Package hosts_test runs the agent beside the programs that real hosts have, against more kinds of
// peer, and on Debian's kernel. Its tests are all long ones, and need hack/host-tools.sh.
package hosts_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"anyvip.dev/anyvip/test/lab"
)

// unpacked skips a short test run, and otherwise returns a folder that hack/host-tools.sh has filled.
func unpacked(t *testing.T, name string) string {
	t.Helper()
	if testing.Short() {
		t.Skip("this is a long test")
	}
	cache, err := os.UserCacheDir()
	lab.Must(t, err)
	root := filepath.Join(cache, "anyvip", name)
	if _, err := os.Stat(filepath.Join(root, "packages")); err != nil {
		t.Fatalf("run the test through make test-long, or hack/host-tools.sh %s first", name)
	}
	return root
}

// sandbox is a lab host with files of its own: the unpacked daemons are installed, and a system bus runs.
// What its programs write to /etc, /run and /var does not reach the machine.
type sandbox struct {
	t   *testing.T
	lab *lab.Lab
	*lab.Host
	holder *lab.Process
}

// With /sys read-only, as in a container, network managers do not wait for udev.
const sandboxScript = `set -e
mount -t tmpfs tmpfs "$2"
mkdir "$2/etc" "$2/work"
mount -t overlay overlay -o "lowerdir=$1/usr:/usr" /usr
mount -t overlay overlay -o "lowerdir=$1/etc:/etc,upperdir=$2/etc,workdir=$2/work" /etc
for dir in /run /var/lib /var/log; do mount -t tmpfs tmpfs $dir; done
mount -t sysfs -o ro sysfs /sys
mkdir -p /run/dbus /run/systemd /var/lib/NetworkManager
cat >/run/bus.conf <<END
<busconfig>
  <type>system</type>
  <listen>unix:path=/run/dbus/system_bus_socket</listen>
  <policy context="default"><allow user="*"/><allow own="*"/><allow send_destination="*"/><allow receive_sender="*"/></policy>
</busconfig>
END
exec dbus-daemon --config-file=/run/bus.conf --nofork --print-address`

func newSandbox(t *testing.T, l *lab.Lab, h *lab.Host, root string) *sandbox {
	t.Helper()
	scratch := filepath.Join(h.Dir, "sandbox")
	lab.Must(t, os.Mkdir(scratch, 0o755))
	holder := h.Start("unshare", "--mount", "--uts", "sh", "-c", sandboxScript, "sandbox", root, scratch)
	l.Until("the system bus runs", func() bool { return strings.Contains(holder.Log(), "unix:path=") })
	return &sandbox{t: t, lab: l, Host: h, holder: holder}
}

func (s *sandbox) command(script string) *exec.Cmd {
	return exec.Command("nsenter", fmt.Sprint("--target=", s.holder.PID()), "--mount", "--uts", "--net", "sh", "-ec", script)
}

// start runs a daemon, given its command line.
func (s *sandbox) start(line string) *lab.Process {
	s.t.Helper()
	return s.StartCommand(filepath.Base(strings.Fields(line)[0]), s.command("exec "+line))
}

// sh runs a script again and again until it succeeds, and returns its output.
func (s *sandbox) sh(script string) (output string) {
	s.t.Helper()
	s.lab.Wait(func() error {
		out, err := s.command(script).CombinedOutput()
		output = string(out)
		return lab.Expect(err == nil, "%s: %v: %s", script, err, out)
	})
	return output
}

func (s *sandbox) write(path, content string) {
	s.t.Helper()
	s.sh(fmt.Sprintf("install -D -m 644 %s %s", s.WriteFile("staged", content), path))
}
