package lab

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"anyvip.dev/anyvip/api/v1alpha1"
)

// SiblingKey returns the Secret that makes agents siblings, and that lists the given servers.
func SiblingKey(listed ...*Server) string {
	var addresses []string
	for _, s := range listed {
		addresses = append(addresses, s.Addr.String())
	}
	return fmt.Sprintf("---\napiVersion: v1\nkind: Secret\nmetadata: {name: %s}\nstringData: {key: the key of the lab's nodes, addresses: %q}\n",
		v1alpha1.SiblingSecret, strings.Join(addresses, " "))
}

// WaitSiblings waits until the agent can pass packets to n siblings, each of which announces all that they share.
func (a *Agent) WaitSiblings(n int) {
	a.lab.t.Helper()
	a.WaitStatus(func(s v1alpha1.NodeStatus) bool {
		announcing := 0
		for _, sibling := range s.Siblings.Nodes {
			if sibling.Reason == "" && sibling.Shared > 0 && sibling.Announced == sibling.Shared {
				announcing++
			}
		}
		return announcing == n && int(s.Siblings.Reachable) == n
	})
}

// WaitSibling waits until the agent reports a sibling with that reason.
func (a *Agent) WaitSibling(name string, why v1alpha1.Reason) {
	a.lab.t.Helper()
	waitEntry(a, func(s v1alpha1.NodeStatus) []v1alpha1.SiblingStatus { return s.Siblings.Nodes },
		func(s v1alpha1.SiblingStatus) bool { return s.Name == name && s.Reason == why })
}

// Passed returns the host's count of one kind of passed packets.
func (h *Host) Passed(kind string) int {
	h.lab.t.Helper()
	match := regexp.MustCompile(`anyvip_passed_packets_total\{kind="` + kind + `"\} (\S+)`).FindStringSubmatch(h.Page("/metrics"))
	h.lab.must(Expect(match != nil, "%s counts no packets of kind %s", h.Name, kind))
	count, err := strconv.ParseFloat(match[1], 64)
	h.lab.must(err)
	return int(count)
}

// upload is a request that takes several full-sized packets.
var upload = "POST / HTTP/1.1\r\nHost: lab\r\nContent-Length: 8192\r\n\r\n" + strings.Repeat("x", 8192)

// Uploads is a set of long-lived connections, on each of which a client keeps uploading.
type Uploads struct {
	lab     *Lab
	uploads []*uploader
}

type uploader struct {
	node   string
	rounds atomic.Int64
	err    atomic.Pointer[error]
}

// StartUploads opens n connections to each address, which last until the test ends or they break.
func (h *Host) StartUploads(n int, addresses ...string) *Uploads {
	h.lab.t.Helper()
	var conns []net.Conn
	for range n {
		for _, address := range addresses {
			conns = append(conns, h.Connect(address).Conn)
		}
	}
	return h.lab.Upload(conns)
}

// Upload keeps uploading on open connections to HTTP servers.
func (l *Lab) Upload(conns []net.Conn) *Uploads {
	l.t.Helper()
	ctx, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	l.t.Cleanup(func() {
		stop()
		for _, conn := range conns {
			_ = conn.Close()
		}
		running.Wait()
	})
	all := &Uploads{lab: l}
	for _, conn := range conns {
		u, reader := &uploader{}, bufio.NewReader(conn)
		round := func() (string, error) {
			_ = conn.SetDeadline(time.Now().Add(Patience / 2)) // If this fails, so does the write.
			if _, err := io.WriteString(conn, upload); err != nil {
				return "", err
			}
			response, err := http.ReadResponse(reader, nil)
			if err != nil {
				return "", err
			}
			// Only the connection is judged, not the backend's answer.
			response.StatusCode = http.StatusOK
			return answerer(response)
		}
		var err error
		u.node, err = round()
		l.must(err)
		all.uploads = append(all.uploads, u)
		running.Go(func() {
			for tick := time.Tick(100 * time.Millisecond); ctx.Err() == nil; <-tick {
				if _, err := round(); err != nil {
					u.err.Store(&err)
					return
				}
				u.rounds.Add(1)
			}
		})
	}
	return all
}

// Nodes counts the connections by the node that has them.
func (all *Uploads) Nodes() map[string]int {
	counts := map[string]int{}
	for _, u := range all.uploads {
		counts[u.node]++
	}
	return counts
}

// Broken waits until each connection has made two more uploads or has broken. It returns the
// errors of the broken ones, by the node that had them.
func (all *Uploads) Broken() map[string][]error {
	all.lab.t.Helper()
	goals := make([]int64, len(all.uploads))
	for i, u := range all.uploads {
		goals[i] = u.rounds.Load() + 2
	}
	broken := map[string][]error{}
	for i, u := range all.uploads {
		all.lab.Until("a connection to "+u.node+" goes on or breaks", func() bool { return u.rounds.Load() >= goals[i] || u.err.Load() != nil })
		if err := u.err.Load(); err != nil {
			broken[u.node] = append(broken[u.node], *err)
		}
	}
	return broken
}

// WantNoneBroken stops the test if a connection has broken.
func (all *Uploads) WantNoneBroken(during string) {
	all.lab.t.Helper()
	for node, errs := range all.Broken() {
		all.lab.t.Fatalf("%s: %d of %d connections to %s broke: %v", during, len(errs), all.Nodes()[node], node, errs[0])
	}
}
