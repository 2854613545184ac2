package powervs_test

import (
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/test/ibmcloud"
	"anyvip.dev/anyvip/test/lab"
)

func TestRateLimitsAndSlowRepliesFailNoRequest(t *testing.T) {
	t.Parallel()
	s := newSite(t, &ibmcloud.Workspace{}, 2)
	s.start(s.servers...)
	first := s.settle()
	second := s.without(first)[0]
	noneFailed := s.load()

	t.Log("The drained node passes packets on for as long as the route cannot move.")
	var writes atomic.Int32
	release := make(chan struct{})
	s.cloud.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		if r.Method != http.MethodPut {
			return false
		}
		if writes.Add(1) == 1 {
			w.Header().Set("Retry-After", "3")
			w.WriteHeader(http.StatusTooManyRequests)
			return true
		}
		select {
		case <-release:
		case <-t.Context().Done():
		}
		return false
	})
	s.cli(first, "drain")
	s.Until("the write is tried again", func() bool { return writes.Load() >= 2 })
	puts := slices.DeleteFunc(s.cloud.Calls(), func(c ibmcloud.Call) bool { return c.Method != http.MethodPut })
	if pause := puts[len(puts)-1].At.Sub(puts[len(puts)-2].At); pause < 3*time.Second {
		t.Errorf("the second write came after %v", pause)
	}

	t.Log("The agent that waits for a reply goes on probing and answering.")
	s.waitReason(second, reason.CloudThrottled)
	second.Backend.WaitProbes(8)
	s.waitAnswers(second)
	s.waitOwner(first)
	close(release)
	s.waitOwner(second)
	noneFailed("a slow change of owner")
}

func TestKeysAndTokens(t *testing.T) {
	t.Parallel()
	s := newSite(t, &ibmcloud.Workspace{TokenLife: 2 * time.Second}, 1)
	n, good := s.servers[0], s.config
	s.config = advertisement(wrongKey) + lab.SiblingKey()
	s.start(n)
	s.waitReason(n, reason.CloudKeyRefused)
	n.Configure(good)
	s.waitAnswers(n)

	t.Log("Tokens expire, and a deleted route is still mended.")
	s.Until("the token is renewed", func() bool { return len(s.cloud.Tokens()) >= 2 })
	s.cloud.RevokeTokens()
	s.cloud.SetRoutes()
	s.waitOwner(n)
	s.waitAnswers(n)

	t.Log("The API fails, and repeats the token. The VIP stays up.")
	s.cloud.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		if r.Host == ibmcloud.APIHost {
			http.Error(w, `{"description": "cannot serve `+r.Header.Get("Authorization")+`"}`, http.StatusInternalServerError)
		}
		return r.Host == ibmcloud.APIHost
	})
	s.waitReason(n, reason.CloudError)
	n.Agent.WaitVIP(lab.VIP, v1alpha1.VIPAnnounced, "")
	s.waitAnswers(n)
	if !strings.Contains(n.Agent.Log(), "cannot serve Bearer") {
		t.Error("the log lacks the API's error")
	}
	s.wantNoSecret("the log", n.Agent.Log())
	s.wantNoSecret("the metrics", n.Page("/metrics"))
}

func TestForeignRouteIsLeftAloneUntilItIsHandedOver(t *testing.T) {
	t.Parallel()
	s := newSite(t, &ibmcloud.Workspace{}, 2)
	foreign := ibmcloud.NewRoute("pacemaker", lab.VIP, "10.1.0.99")
	s.cloud.SetRoutes(foreign)
	untouched := s.holdRoute()
	n := s.servers[0]
	s.start(n)
	s.waitReason(n, reason.ForeignRoute)
	s.start(s.servers[1])
	s.servers[1].Backend.WaitProbes(12)
	untouched("a foreign route")

	foreign.Name = "anyvip-" + lab.VIP
	s.cloud.SetRoutes(foreign)
	s.settle()
	if id := s.cloud.Routes()[0].ID; id != foreign.ID {
		t.Errorf("the route %s has replaced %s", id, foreign.ID)
	}
}

func TestPreflightReadsTheWorkspace(t *testing.T) {
	t.Parallel()
	s := newSite(t, &ibmcloud.Workspace{}, 1)
	n, untouched := s.servers[0], s.holdRoute()
	check := func(config string, wantCode int, want string) {
		t.Helper()
		run := s.cloud.Start(n.Host, lab.Binary(t, "anyvip"), "preflight", "--config", n.WriteFile("try.yaml", config), "--state-dir", n.StateDir())
		if code := run.Wait(); code != wantCode || !strings.Contains(run.Log(), want) {
			t.Errorf("want %q and the exit code %d, got %d:\n%s", want, wantCode, code, run.Log())
		}
		s.wantNoSecret("the output", run.Log())
	}
	check(s.config, 0, "the key can read the workspace's routes")
	check(advertisement(wrongKey)+lab.SiblingKey(), 1, "BXNIM0415E")
	check(strings.Replace(s.config, lab.VIP, "10.1.0.100", 1), 1, "outside the workspace's subnets")
	s.cloud.SetRoutes(ibmcloud.NewRoute("pacemaker", lab.VIP, "10.1.0.99"))
	check(s.config, 1, string(reason.ForeignRoute))
	untouched("preflight")
}
