package hosts_test

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"time"

	"anyvip.dev/anyvip/test/lab"
)

// machine is Debian's kernel under QEMU, for what the lab's own kernel may lack: bonds, VLANs and IPVS.
// It runs this machine's programs from read-only shares, and has a shell on its console.
type machine struct {
	t       *testing.T
	qemu    *lab.Process
	console io.Writer
	runs    int
}

// emulatorPatience replaces lab.Patience, since an emulated processor is many times slower.
const emulatorPatience = 10 * time.Minute

// The arguments are the unpacked packages, a scratch folder that has the file init, and QEMU's further arguments.
const bootScript = `set -e
root=$1
cd "$2"
shift 2
version=$(ls "$root/usr/lib/modules")
mkdir usr
mount --bind /usr usr
mount -t overlay overlay -o "lowerdir=$root/usr:/usr" /usr
depmod -b "$root" "$version"
mkdir -p initrd/modules
cp init "$(command -v busybox)" initrd
chmod +x initrd/init
modprobe -d "$root" -S "$version" --show-depends --all virtio_pci 9pnet_virtio 9p overlay |
	awk '$1 == "insmod" && !seen[$2]++ { printf "cp %s initrd/modules/%02d.ko\n", $2, NR }' | sh -e
(cd initrd && find . | cpio --quiet -o -H newc) >initrd.cpio
share() { echo "-virtfs local,mount_tag=$1,path=$2,security_model=none,readonly=on,multidevs=remap"; }
exec qemu-system-x86_64 -accel tcg -cpu max -m 1536 -nodefaults -display none -serial stdio -no-reboot \
	-kernel "$root/boot/vmlinuz-$version" -initrd initrd.cpio -append "console=ttyS0 quiet panic=-1 mitigations=off" \
	$(share unpacked "$root/usr") $(share usr "$PWD/usr") $(share lab "$PWD/share") "$@"`

const initScript = `#!/busybox sh
for module in /modules/*; do /busybox insmod $module; done
/busybox mkdir -p /usr /proc /sys /dev /run /tmp /etc /opt /shares/unpacked /shares/usr /shares/lab
for share in unpacked usr lab; do /busybox mount -t 9p -o trans=virtio,ro,cache=loose,msize=512000 $share /shares/$share; done
/busybox mount -t overlay -o lowerdir=/shares/unpacked:/shares/usr overlay /usr
/busybox ln -s usr/bin usr/sbin usr/lib usr/lib64 /
export PATH=/opt:/usr/sbin:/usr/bin:/shares/lab
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs dev /dev
printf 'tcp 6 TCP\nudp 17 UDP\nsctp 132 SCTP\n' >/etc/protocols
for name in iptables ip6tables; do
	for suffix in '' -save -restore; do ln -s /usr/sbin/xtables-nft-multi /opt/$name$suffix; done
done
modprobe virtio_net
stty -echo
echo booted
PS1= PS2= exec dash
`

// boot starts a machine whose link eth0 is plugged into the leaf. The files appear in /shares/lab.
func boot(t *testing.T, root string, leaf *lab.Switch, files ...string) *machine {
	t.Helper()
	if runtime.GOARCH != "amd64" {
		t.Skip("the machine runs this host's programs on an emulated x86 processor")
	}
	dir := filepath.Dir(leaf.WriteFile("machine/init", initScript))
	lab.Must(t, os.Mkdir(filepath.Join(dir, "share"), 0o755))
	leaf.Run("cp", append([]string{"--dereference", "--target-directory", filepath.Join(dir, "share")}, files...)...)
	leaf.IP("tuntap add machine mode tap\nlink set machine master rack up")
	cmd := leaf.Command("unshare", "--mount", "sh", "-c", bootScript, "boot", root, dir,
		"-netdev", "tap,id=uplink,ifname=machine,script=no,downscript=no", "-device", "virtio-net-pci,netdev=uplink,romfile=")
	console, err := cmd.StdinPipe()
	lab.Must(t, err)
	m := &machine{t: t, console: console, qemu: leaf.StartCommand("qemu", cmd)}
	m.until("the machine has booted", func() bool { return strings.Contains(m.qemu.Log(), "booted") })
	return m
}

func (m *machine) until(what string, condition func() bool) {
	m.t.Helper()
	began := time.Now()
	for !condition() {
		if !m.qemu.Running() || time.Since(began) > emulatorPatience {
			m.t.Fatalf("still waiting until %s", what)
		}
		time.Sleep(200 * time.Millisecond)
	}
}

// sh runs a script on the machine, which must succeed, and returns its output.
func (m *machine) sh(script string) string {
	m.t.Helper()
	m.runs++
	start := len(m.qemu.Log())
	_, err := fmt.Fprintf(m.console, "(set -e\n%s\n) 2>&1 </dev/null; echo \"run %d ended with $?.\"\n", strings.ReplaceAll(script, "\t", ""), m.runs)
	lab.Must(m.t, err)
	ended := regexp.MustCompile(fmt.Sprintf(`(?s)(.*)run %d ended with (\d+)\.`, m.runs))
	var match []string
	m.until("this has run: "+script, func() bool {
		match = ended.FindStringSubmatch(m.qemu.Log()[start:])
		return match != nil
	})
	if match[2] != "0" {
		m.t.Fatalf("%s\nfailed: %s", script, match[1])
	}
	return match[1]
}
