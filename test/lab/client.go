package lab

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptrace"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// requestTimeout is long enough that a loaded machine alone fails no request. A lost SYN is sent
// again within it, so judge silent faults with a shorter LoadOptions.Timeout or by Report.Slowest.
const requestTimeout = 5 * time.Second

// Client returns an HTTP client on the host that opens a connection for each request. It accepts any
// certificate.
func (h *Host) Client(timeout time.Duration) *http.Client {
	return &http.Client{Timeout: timeout, Transport: &http.Transport{
		DisableKeepAlives: true,
		TLSClientConfig:   &tls.Config{InsecureSkipVerify: true, CurvePreferences: []tls.CurveID{tls.X25519}},
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			// The transport lets a dial outlive its request.
			ctx, cancel := context.WithTimeout(ctx, timeout)
			defer cancel()
			return h.DialContext(ctx, network, address)
		},
	}}
}

// Get makes one request and names the host whose backend or API server answered. Any status but 200
// is an error.
func (h *Host) Get(url string) (string, error) {
	return get(context.Background(), h.Client(requestTimeout), url)
}

var errStatus = errors.New("answered")

func get(ctx context.Context, client *http.Client, url string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return "", err
	}
	response, err := client.Do(request)
	if err != nil {
		return "", err
	}
	return answerer(response)
}

func answerer(response *http.Response) (string, error) {
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	name := response.Header.Get(nodeHeader)
	if name == "" && response.TLS != nil {
		name = response.TLS.PeerCertificates[0].Subject.CommonName
	}
	name = cmp.Or(name, fmt.Sprintf("%.64s", body))
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s %w %s", name, errStatus, response.Status)
	}
	return name, err
}

// WaitAnswers waits until a run of requests all succeed and are answered by exactly the named hosts.
func (h *Host) WaitAnswers(url string, names ...string) {
	h.lab.t.Helper()
	want := slices.Sorted(slices.Values(names))
	start := time.Now()
	h.lab.Wait(func() error {
		// A short timeout gets past a dead path quickly, and a long one past a loaded machine.
		client, seen := h.Client(min(time.Second+time.Since(start)/4, requestTimeout)), map[string]bool{}
		for range 16 * len(names) {
			name, err := get(context.Background(), client, url)
			if err != nil {
				return fmt.Errorf("from %s: %w", h.Name, err)
			}
			seen[name] = true
		}
		if got := slices.Sorted(maps.Keys(seen)); !slices.Equal(got, want) {
			return fmt.Errorf("from %s, %s is answered by %v, want %v", h.Name, url, got, want)
		}
		return nil
	})
}

// LoadOptions shape a Load. The zero value is 50 requests a second with a timeout of 5 s.
type LoadOptions struct {
	PerSecond int
	Timeout   time.Duration
}

// Load is a steady stream of requests, each on a new connection. A slow one does not delay the next.
type Load struct {
	stop    func()
	running sync.WaitGroup

	mu       sync.Mutex
	requests Report
}

// Request is the outcome of one request of a Load.
type Request struct {
	Start time.Time
	Took  time.Duration
	// Connected is true if TCP's handshake succeeded.
	Connected bool
	// Node names who answered. Where that is not one of the lab's servers, it is the body.
	Node string
	Err  error
}

// StartLoad requests the URL from the host until Stop.
func (h *Host) StartLoad(url string, options LoadOptions) *Load {
	ctx, stop := context.WithCancel(context.Background())
	load := &Load{stop: stop}
	client := h.Client(cmp.Or(options.Timeout, requestTimeout))
	load.running.Go(func() {
		tick := time.Tick(time.Second / time.Duration(cmp.Or(options.PerSecond, 50)))
		for ; ctx.Err() == nil; <-tick {
			load.running.Go(func() {
				start := time.Now()
				var connected atomic.Bool
				node, err := get(httptrace.WithClientTrace(context.Background(), &httptrace.ClientTrace{
					ConnectDone: func(_, _ string, err error) { connected.Store(err == nil) },
				}), client, url)
				load.mu.Lock()
				defer load.mu.Unlock()
				load.requests = append(load.requests, Request{Start: start, Took: time.Since(start), Connected: connected.Load(), Node: node, Err: err})
			})
		}
	})
	h.lab.t.Cleanup(func() { load.Stop() })
	return load
}

// Report returns the requests that have ended so far.
func (l *Load) Report() Report {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.SortedFunc(slices.Values(l.requests), func(a, b Request) int { return a.Start.Compare(b.Start) })
}

// Finish lets ten more requests end, and stops.
func (l *Load) Finish() Report {
	for enough := len(l.Report()) + 10; len(l.Report()) < enough; {
		time.Sleep(10 * time.Millisecond)
	}
	return l.Stop()
}

// Stop waits for the requests under way, and returns them all.
func (l *Load) Stop() Report {
	l.stop()
	l.running.Wait()
	return l.Report()
}

// Report is a list of requests in the order they started.
type Report []Request

// Since keeps the requests that started at or after t.
func (r Report) Since(t time.Time) Report {
	return slices.DeleteFunc(slices.Clone(r), func(q Request) bool { return q.Start.Before(t) })
}

// Failures keeps the requests that failed.
func (r Report) Failures() Report {
	return slices.DeleteFunc(slices.Clone(r), func(q Request) bool { return q.Err == nil })
}

// Answers counts the successful requests by who answered.
func (r Report) Answers() map[string]int {
	counts := map[string]int{}
	for _, q := range r {
		if q.Err == nil {
			counts[q.Node]++
		}
	}
	return counts
}

// Outage is the time from a fault to the start of the last request that failed.
func (r Report) Outage(fault time.Time) time.Duration {
	failures := r.Since(fault).Failures()
	if len(failures) == 0 {
		return 0
	}
	return failures[len(failures)-1].Start.Sub(fault)
}

// Slowest is the longest that any request took.
func (r Report) Slowest() (took time.Duration) {
	for _, q := range r {
		took = max(took, q.Took)
	}
	return took
}

// Err describes the failures, and is nil if there were requests and none failed.
func (r Report) Err() error {
	if len(r) == 0 {
		return fmt.Errorf("no request was made")
	}
	failures := r.Failures()
	if len(failures) == 0 {
		return nil
	}
	first := failures[0]
	return fmt.Errorf("%d of %d requests failed over %v, the first at %s: %w",
		len(failures), len(r), r.Outage(first.Start), first.Start.Format("15:04:05.000"), first.Err)
}
