package lab

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"

	"anyvip.dev/anyvip/internal/rawsock"
)

// Host is a network namespace. It shares the machine's files and process IDs.
type Host struct {
	Name string
	// Dir is the host's own scratch folder.
	Dir string
	// Netns is the path of the namespace, for nsenter --net.
	Netns string

	lab *Lab
}

// Host adds a host that has only a loopback link. The name must be unique in the lab.
func (l *Lab) Host(name string) *Host {
	l.t.Helper()
	ns := l.name + "-" + name
	h := &Host{Name: name, Dir: filepath.Join(l.Dir, name), Netns: "/run/netns/" + ns, lab: l}
	l.must(os.Mkdir(h.Dir, 0o755))
	if out, err := exec.Command("ip", "netns", "add", ns).CombinedOutput(); err != nil {
		l.t.Fatalf("ip netns add: %v: %s", err, out)
	}
	// A new namespace inherits these from the machine.
	h.Sysctl("net.ipv4.conf.all.rp_filter=0", "net.ipv4.conf.default.rp_filter=0", "net.ipv4.ip_forward=0")
	h.IP("link set lo up")
	return h
}

// Do calls f on a thread that is in the host's namespace. Sockets that f opens stay in it;
// goroutines that f starts are outside.
func (h *Host) Do(f func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	home, err := netns.Get()
	if err != nil {
		return err
	}
	defer home.Close()
	ns, err := netns.GetFromPath(h.Netns)
	if err != nil {
		return err
	}
	defer ns.Close()
	if err := netns.Set(ns); err != nil {
		return err
	}
	defer func() {
		if err := netns.Set(home); err != nil {
			panic(fmt.Sprintf("thread is stuck in %s: %v", h.Netns, err))
		}
	}()
	return f()
}

// DialContext dials a literal IP address and port from the host. It suits http.Transport and
// rest.Config.
func (h *Host) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	// A name would be resolved outside the namespace.
	if _, err := netip.ParseAddrPort(address); err != nil {
		return nil, fmt.Errorf("dialling from %s: %w", h.Name, err)
	}
	// Waiting inside Do would tie up a thread for each dial, which a loaded machine cannot keep up with.
	dialer := net.Dialer{Control: rawsock.Control(h.moveSocket)}
	return dialer.DialContext(ctx, network, address)
}

// moveSocket replaces an unused socket with one of the same kind on the host.
func (h *Host) moveSocket(fd int) error {
	family, familyErr := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_DOMAIN)
	kind, kindErr := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_TYPE)
	return errors.Join(familyErr, kindErr, h.Do(func() error {
		inside, err := unix.Socket(family, kind|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
		if err != nil {
			return err
		}
		defer unix.Close(inside)
		return unix.Dup3(inside, fd, unix.O_CLOEXEC)
	}))
}

// Listen opens a TCP listener on the host, such as ":80". The caller closes it.
func (h *Host) Listen(address string) net.Listener {
	h.lab.t.Helper()
	var listener net.Listener
	h.lab.must(h.Do(func() (err error) {
		listener, err = net.Listen("tcp", address)
		return err
	}))
	return listener
}

// Command prepares a program to run on the host.
func (h *Host) Command(program string, args ...string) *exec.Cmd {
	return exec.Command("nsenter", append([]string{"--net=" + h.Netns, program}, args...)...)
}

// Run runs a program on the host, which must succeed, and returns its output.
func (h *Host) Run(program string, args ...string) string {
	h.lab.t.Helper()
	return h.feed("", program, args...)
}

func (h *Host) feed(input, program string, args ...string) string {
	h.lab.t.Helper()
	out, err := h.try(input, program, args...)
	h.lab.must(err)
	return out
}

func (h *Host) try(input, program string, args ...string) (string, error) {
	cmd := h.Command(program, args...)
	cmd.Stdin = strings.NewReader(input)
	out, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("on %s: %s %s: %w\n%s%s", h.Name, program, strings.Join(args, " "), err, out, input)
	}
	return string(out), nil
}

// IP runs ip(8) commands, one a line, formatted as by fmt.Sprintf, and returns their output.
func (h *Host) IP(format string, args ...any) string {
	h.lab.t.Helper()
	return h.feed(fmt.Sprintf(format, args...)+"\n", "ip", "-batch", "-")
}

// Nft runs an nftables script.
func (h *Host) Nft(script string) {
	h.lab.t.Helper()
	h.feed(script+"\n", "nft", "-f", "-")
}

// Sysctl applies settings of the form "net.ipv4.ip_forward=1".
func (h *Host) Sysctl(settings ...string) {
	h.lab.t.Helper()
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		path, ok := strings.CutPrefix(strings.ReplaceAll(key, ".", "/"), "net/")
		if !ok {
			h.lab.t.Fatalf("%s would change the whole machine", key)
		}
		h.lab.must(h.Do(func() error { return os.WriteFile("/proc/sys/net/"+path, []byte(value), 0) }))
	}
}

// WriteFile atomically writes a file below Dir and returns its path.
func (h *Host) WriteFile(name, content string) string {
	h.lab.t.Helper()
	return h.lab.write(filepath.Join(h.Dir, name), content)
}

// Link joins two hosts with a veth pair whose ends are up and have link-local addresses.
func (l *Lab) Link(a *Host, aLink string, b *Host, bLink string) {
	l.t.Helper()
	a.IP("link add name %s type veth peer name %s netns %s", aLink, bLink, filepath.Base(b.Netns))
	a.raise(aLink)
	b.raise(bLink)
}

// raise brings a link up with addresses that are usable at once, and that outlast its going down.
func (h *Host) raise(link string) {
	h.lab.t.Helper()
	n := h.lab.next()
	mac := net.HardwareAddr{2, 0, 0, 0, byte(n >> 8), byte(n)}
	h.own(netip.AddrFrom16([16]byte{0: 0xfe, 1: 0x80, 11: 0xff, 12: 0xfe, 14: mac[4], 15: mac[5]}))
	conf := "net.ipv6.conf." + link
	h.Sysctl(conf+".accept_dad=0", conf+".keep_addr_on_down=1", conf+".addr_gen_mode=0")
	h.IP("link set dev %s address %s up", link, mac)
}

// AddAddress puts addresses on a link. Switches name the host when they route to one of them.
func (h *Host) AddAddress(link string, addresses ...netip.Prefix) {
	h.lab.t.Helper()
	var script strings.Builder
	for _, address := range addresses {
		h.own(address.Addr())
		fmt.Fprintf(&script, "address add %s dev %s\n", address, link)
	}
	h.IP("%s", script.String())
}

func (h *Host) own(addr netip.Addr) {
	h.lab.mu.Lock()
	defer h.lab.mu.Unlock()
	h.lab.owners[addr] = h.Name
}

// HasAddress reports whether any link of the host has the address.
func (h *Host) HasAddress(addr string) bool {
	h.lab.t.Helper()
	return h.IP("address show to %s", addr) != ""
}

// CutOff silently drops all that the host sends, receives or forwards. Its links stay up.
func (h *Host) CutOff() {
	h.lab.t.Helper()
	h.Nft(`table inet cutoff {
		chain in { type filter hook prerouting priority -400; iif != lo drop; }
		chain out { type filter hook postrouting priority -400; oif != lo drop; }
	}`)
}

// Reconnect undoes CutOff.
func (h *Host) Reconnect() {
	h.lab.t.Helper()
	h.Nft("delete table inet cutoff")
}
