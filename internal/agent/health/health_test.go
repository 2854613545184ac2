package health

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/agent/decide"
	"anyvip.dev/anyvip/internal/agent/decide/vip"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/internal/spec"
)

func checkOf(s *httptest.Server) spec.Check {
	port := s.Listener.Addr().(*net.TCPAddr).AddrPort().Port()
	return spec.Check{URL: s.URL, Port: port, Interval: 20 * time.Millisecond, Timeout: time.Minute, FailureThreshold: 2}
}

// start runs a check, and returns a function that waits for a reason.
func start(t *testing.T, check spec.Check) func(v1alpha1.Reason) decide.CheckResult {
	changed := make(chan struct{}, 1000)
	m := NewMonitor(func() { changed <- struct{}{} })
	m.Set(decide.Probes{Checks: map[spec.Check]bool{check: true}})
	t.Cleanup(func() { m.Set(decide.Probes{}) })
	return func(want v1alpha1.Reason) decide.CheckResult {
		t.Helper()
		for timeout := time.After(30 * time.Second); ; {
			if r := m.Health().Of(check); r.Reason == want && r.Health != vip.Pending {
				return r
			}
			select {
			case <-changed:
			case <-timeout:
				t.Fatalf("got %+v, want %q", m.Health().Of(check), want)
			}
		}
	}
}

func TestClosingIsNoticedWithoutWaitingForTheInterval(t *testing.T) {
	for name, serve := range map[string]func(http.Handler) *httptest.Server{"http": httptest.NewServer, "https": httptest.NewTLSServer, "tcp": httptest.NewServer} {
		t.Run(name, func(t *testing.T) {
			s := serve(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
			check := checkOf(s)
			check.Interval = time.Hour
			if name == "tcp" {
				check.URL = ""
			}
			await := start(t, check)
			await("")
			s.Close()
			await(reason.BackendRefused)
		})
	}
}

func TestReplies(t *testing.T) {
	for status, want := range map[int]string{
		204: " ",
		302: "BackendNotReady HTTP 302: etcd failed",
		500: "BackendNotReady HTTP 500: etcd failed",
		401: "CheckUnauthorized HTTP 401: the check needs a clientCert or token that the server accepts",
	} {
		s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/" {
				w.Header().Set("Location", "/fine")
				w.WriteHeader(status)
				fmt.Fprint(w, "[+]ping ok\n[-]etcd failed: reason withheld\n")
			}
		}))
		check := checkOf(s)
		r := newProber(check, dialLocal(check), nil, func() {}).probe(t.Context())
		if got := fmt.Sprint(r.Reason, " ", r.Message); got != want {
			t.Errorf("%d: got %q, want %q", status, got, want)
		}
		s.Close()
	}
}

func TestEndlessReplyIsCutShort(t *testing.T) {
	s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		for err := error(nil); err == nil; {
			_, err = w.Write(make([]byte, 4096))
		}
	}))
	t.Cleanup(s.Close)
	start(t, checkOf(s))("")
}

func TestFrozenIsToldFromSlow(t *testing.T) {
	var delay atomic.Int64
	delay.Store(int64(time.Hour))
	s := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		for began := time.Now(); time.Since(began) < time.Duration(delay.Load()) && r.Context().Err() == nil; {
			time.Sleep(time.Millisecond)
		}
	}))
	t.Cleanup(s.Close)
	check := checkOf(s)
	check.Timeout = 50 * time.Millisecond
	await := start(t, check)
	if r := await(reason.BackendTimeout); r.Health != vip.Silent {
		t.Errorf("frozen: got %+v", r)
	}
	delay.Store(int64(200 * time.Millisecond))
	if r := await(reason.BackendSlow); r.Health != vip.Unready {
		t.Errorf("slow: got %+v", r)
	}
}

func TestOneBlipAndOvertakenProbesDoNotCount(t *testing.T) {
	c := newChecker(spec.Check{FailureThreshold: 2}, newBackend(), nil, func() {}, nil)
	bad := decide.CheckResult{Health: vip.Unready}
	for _, step := range []struct {
		n    uint64
		r    decide.CheckResult
		want vip.Health
	}{
		{1, bad, vip.Pending}, {2, decide.CheckResult{}, vip.Passing}, {3, bad, vip.Passing}, {6, decide.CheckResult{}, vip.Passing},
		{4, bad, vip.Passing}, {5, bad, vip.Passing}, {7, bad, vip.Passing}, {8, bad, vip.Unready},
		{9, decide.CheckResult{}, vip.Passing}, {10, decide.CheckResult{Health: vip.Refused}, vip.Refused},
	} {
		c.record(step.n, step.r)
		if c.result.Load().Health != step.want {
			t.Fatalf("after probe %d: got %v, want %v", step.n, c.result.Load().Health, step.want)
		}
	}
}

func TestServerNameTellsBackendsApart(t *testing.T) {
	s := httptest.NewTLSServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	t.Cleanup(s.Close)
	check := checkOf(s)
	check.ServerName = s.Certificate().DNSNames[0]
	start(t, check)("")
	check.ServerName = "other.test"
	if r := start(t, check)(reason.WrongBackend); r.Health != vip.Refused {
		t.Errorf("got %+v", r)
	}
}

func TestAnotherHostIsNotDialled(t *testing.T) {
	// With its context ended, even a faulty guard would send nothing.
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	check := spec.Check{Host: netip.MustParseAddr("192.0.2.1"), Port: 80}
	if r := newProber(check, dialLocal(check), nil, func() {}).probe(ctx); r.Reason != reason.TargetNotLocal {
		t.Errorf("got %+v", r)
	}
}

func TestEndlessHeadersAreRefused(t *testing.T) {
	s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Filler", strings.Repeat("x", 2*maxReply))
	}))
	t.Cleanup(s.Close)
	if r := start(t, checkOf(s))(reason.BackendError); !strings.Contains(r.Message, "headers exceeded 65536 bytes") {
		t.Errorf("got %+v", r)
	}
}
