// Package lab builds networks of hosts and BGP switches from network namespaces, for tests,
// benchmarks and the demo. It needs root, and the programs that hack/tools.sh installs.
//
// No namespace has a link to the machine's own. A step that fails calls T.Fatalf, so call the lab
// from the test's goroutine unless a method returns an error.
package lab

import (
	"crypto/rand"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
)

// T is the part of testing.TB that a lab uses.
type T interface {
	Helper()
	Logf(format string, args ...any)
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
	Failed() bool
	Cleanup(f func())
}

// Patience is how long Wait waits. It is long so that tests pass on a loaded machine.
const Patience = 60 * time.Second

// Starting a program holds one of the runtime's processors until the child has been scheduled. With
// only two, that would stall the backends and clients that share this process.
func init() { runtime.GOMAXPROCS(max(runtime.GOMAXPROCS(0), 6)) }

// Lab owns a set of hosts, their processes and a scratch folder.
type Lab struct {
	// Dir is removed with the lab.
	Dir string

	t    T
	name string
	ca   func() *CA

	mu        sync.Mutex
	owners    map[netip.Addr]string
	processes []*Process
	serial    int
}

// janitor removes a lab once its standard input closes, which the kernel sees to however the lab's
// process ends. Its arguments are the lab's name, its folder, and the process to spare.
const janitor = `
cat >/dev/null
for path in /run/netns/"$1"-*; do
	[ -e "$path" ] || continue
	ns=${path##*/}
	for try in 1 2 3 4 5; do
		pids=$(ip netns pids "$ns" | grep -vx "$3") || break
		kill -KILL $pids
	done
	ip netns delete "$ns"
done
findmnt --raw --noheadings --output TARGET | grep "^$2/" | xargs --no-run-if-empty umount --lazy
rm -rf --one-file-system "$2" || { sleep 1; rm -rf --one-file-system "$2"; }
`

// New makes an empty lab. When t ends the lab is removed, after printing the logs of its processes
// if t failed.
func New(t T) *Lab {
	t.Helper()
	if os.Geteuid() != 0 {
		t.Fatalf("the lab makes network namespaces, which needs root")
	}
	name := "anyvip-" + strings.ToLower(rand.Text()[:6])
	// Not t.TempDir: the paths of Unix sockets must be short, and FRR does not run as root.
	l := &Lab{t: t, name: name, Dir: filepath.Join(os.TempDir(), name), owners: map[netip.Addr]string{}}
	l.ca = sync.OnceValue(func() *CA { return l.NewCA("lab") })

	cmd := exec.Command("sh", "-c", janitor, "janitor", name, l.Dir, strconv.Itoa(os.Getpid()))
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	alive, err := cmd.StdinPipe()
	l.must(err)
	l.must(cmd.Start())
	t.Cleanup(func() {
		l.review()
		_ = alive.Close()
		if err := cmd.Wait(); err != nil {
			t.Errorf("removing lab %s: %v", name, err)
		}
	})
	l.must(os.Mkdir(l.Dir, 0o755))
	return l
}

// review fails the test if a process reported a data race, and prints the logs of a failed test.
func (l *Lab) review() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, p := range l.processes {
		if _, race, found := strings.Cut(p.Log(), "WARNING: DATA RACE"); found {
			l.t.Errorf("data race in %s:%.5000s", p.name, race)
		}
	}
	if !l.t.Failed() {
		return
	}
	for _, p := range l.processes {
		if lines := strings.SplitAfter(p.Log(), "\n"); lines[0] != "" {
			l.t.Logf("log of %s:\n%s", p.name, strings.Join(lines[max(0, len(lines)-40):], ""))
		}
	}
}

// Wait polls until check returns nil. After Patience it fails the test with check's last error.
func (l *Lab) Wait(check func() error) {
	l.t.Helper()
	start := time.Now()
	for err := check(); err != nil; err = check() {
		waited := time.Since(start)
		if waited > Patience {
			l.t.Fatalf("after %v: %v", Patience, err)
		}
		time.Sleep(min(10*time.Millisecond+waited/20, 200*time.Millisecond))
	}
}

// Until is Wait for a plain condition; what completes the sentence "waiting until…".
func (l *Lab) Until(what string, condition func() bool) {
	l.t.Helper()
	l.Wait(func() error { return Expect(condition(), "still waiting until %s", what) })
}

// Must ends the test on an error.
func Must(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// Expect turns a condition into an error, for Must and Wait.
func Expect(ok bool, format string, args ...any) error {
	if ok {
		return nil
	}
	return fmt.Errorf(format, args...)
}

func (l *Lab) must(err error) {
	l.t.Helper()
	Must(l.t, err)
}

// next returns a number that this lab has not used yet.
func (l *Lab) next() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.serial++
	return l.serial
}

// owner names the host that has the address, or returns the address as text.
func (l *Lab) owner(addr netip.Addr) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	if name, ok := l.owners[addr.Unmap().WithZone("")]; ok {
		return name
	}
	return addr.String()
}

// write replaces a file atomically, making its folder first.
func (l *Lab) write(path, content string) string {
	l.t.Helper()
	l.must(os.MkdirAll(filepath.Dir(path), 0o755))
	l.must(os.WriteFile(path+".new", []byte(content), 0o644))
	l.must(os.Rename(path+".new", path))
	return path
}
