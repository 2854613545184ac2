package siblings_test

import (
	"bufio"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"anyvip.dev/anyvip/test/lab"
)

// crowdVariable makes the test program run as a crowd. It holds an address and a number of connections.
const crowdVariable = "ANYVIP_TEST_CROWD"

func TestMain(m *testing.M) {
	var address string
	var size int
	if _, err := fmt.Sscan(os.Getenv(crowdVariable), &address, &size); err == nil {
		runCrowd(address, size)
		return
	}
	os.Exit(m.Run())
}

// crowd is a process that holds connections, since one process may open too few files for them all.
type crowd struct {
	t       testing.TB
	orders  io.Writer
	answers io.Reader
}

func startCrowd(t testing.TB, client *lab.Node, address string, size int) *crowd {
	t.Helper()
	cmd := client.Command(os.Args[0])
	cmd.Env, cmd.Stderr = append(os.Environ(), fmt.Sprint(crowdVariable, "=", address, " ", size)), os.Stderr
	orders, err := cmd.StdinPipe()
	lab.Must(t, err)
	answers, err := cmd.StdoutPipe()
	lab.Must(t, err)
	lab.Must(t, cmd.Start())
	t.Cleanup(func() {
		_ = orders.Close()
		_ = cmd.Wait()
	})
	c := &crowd{t, orders, answers}
	lab.Must(t, lab.Expect(c.send() == 0, "connections to %s broke at once", address))
	return c
}

// send sends a byte on each connection, and counts those on which it is not acknowledged.
func (c *crowd) send() (broken int) {
	c.t.Helper()
	_, err := fmt.Fprintln(c.orders)
	lab.Must(c.t, err)
	_, err = fmt.Fscanln(c.answers, &broken)
	lab.Must(c.t, err)
	return broken
}

func runCrowd(address string, size int) {
	conns := make([]*net.TCPConn, size)
	for i := range conns {
		conn, err := (&net.Dialer{Timeout: lab.Patience, KeepAlive: -1}).Dial("tcp", address)
		if err != nil {
			log.Fatal(err)
		}
		conns[i] = conn.(*net.TCPConn)
		_ = conns[i].SetLinger(0) // Leaving takes one packet.
	}
	for orders := bufio.NewScanner(os.Stdin); orders.Scan(); {
		broken := 0
		for some := range slices.Chunk(conns, 50) {
			broken += sendOn(some)
		}
		fmt.Println(broken)
	}
}

func sendOn(conns []*net.TCPConn) (broken int) {
	for _, conn := range conns {
		_, _ = conn.Write([]byte{0}) // The connection's state shows any failure.
	}
	deadline := time.Now().Add(lab.Patience)
	for _, conn := range conns {
		open, acknowledged := progress(conn)
		for open && !acknowledged && time.Now().Before(deadline) {
			time.Sleep(time.Millisecond)
			open, acknowledged = progress(conn)
		}
		if !open || !acknowledged {
			broken++
		}
	}
	return broken
}

func progress(conn *net.TCPConn) (open, acknowledged bool) {
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			if info, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO); err == nil {
				open, acknowledged = info.State == unix.BPF_TCP_ESTABLISHED, info.Unacked == 0 && info.Notsent_bytes == 0
			}
		})
	}
	return open, acknowledged
}
