package powervs

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/agent/decide"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/internal/spec"
	"anyvip.dev/anyvip/test/ibmcloud"
)

// These tests run on a fake clock, and their requests go straight to a handler: no socket is opened.

const hop1, hop2 = "10.1.0.11", "10.1.0.12"

var (
	vip       = netip.MustParseAddr("10.200.0.1")
	workspace = spec.PowerVS{CRN: ibmcloud.CRN, Region: "dal", APIKey: v1alpha1.SecretKeyRef{Name: "ibm", Key: "apikey"}}
)

type direct struct{ http.Handler }

func (d direct) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Context().Err() != nil {
		return nil, r.Context().Err()
	}
	recorder := httptest.NewRecorder()
	d.ServeHTTP(recorder, r.Clone(r.Context()))
	if r.Context().Err() != nil {
		return nil, r.Context().Err()
	}
	return recorder.Result(), nil
}

// node is a Claimer, and what it is told.
type node struct {
	*Claimer
	t     *testing.T
	claim decide.Claim
	key   string
}

func scenario(t *testing.T, run func(t *testing.T, cloud *ibmcloud.Workspace, n *node)) {
	synctest.Test(t, func(t *testing.T) {
		cloud := &ibmcloud.Workspace{Subnets: []netip.Prefix{netip.MustParsePrefix("10.1.0.0/24")}}
		run(t, cloud, newNode(t, cloud, hop1))
	})
}

func newNode(t *testing.T, cloud *ibmcloud.Workspace, nextHop string) *node {
	n := &node{Claimer: New(func() {}), t: t, key: ibmcloud.APIKey + "\n"}
	n.claim = decide.Claim{Medium: decide.PowerVS, NextHop: netip.MustParseAddr(nextHop), Advertisement: &spec.Advertisement{PowerVS: &workspace}}
	n.transport = direct{cloud}
	t.Cleanup(n.Close)
	return n
}

// do gives the claim an action, and lets the Claimer work until it waits.
func (n *node) do(action decide.Action) {
	n.claim.Action = action
	n.Set(decide.Announcements{Claims: map[netip.Addr]decide.Claim{vip: n.claim}, Secrets: spec.Secrets{"ibm": {"apikey": []byte(n.key)}}})
	synctest.Wait()
}

func (n *node) expect(delivered, failed bool, why v1alpha1.Reason) {
	n.t.Helper()
	got := n.Claimed()[vip]
	if got.Round != n.claim.Round || got.Delivered != delivered || got.Failed != failed || got.Why.Reason != why {
		n.t.Fatalf("the state is %+v; want round %d, delivered %v, failed %v, reason %q", got, n.claim.Round, delivered, failed, why)
	}
}

func expectHops(t *testing.T, cloud *ibmcloud.Workspace, want ...string) {
	t.Helper()
	var got []string
	for _, r := range cloud.Routes() {
		got = append(got, r.NextHop)
	}
	if !slices.Equal(got, want) {
		t.Fatalf("the routes point at %v, want %v", got, want)
	}
}

func ourRoute(nextHop string) ibmcloud.Route {
	return ibmcloud.NewRoute("anyvip-10.200.0.1", vip.String(), nextHop)
}

// answer makes one host give a fixed answer.
func answer(host string, status int, body string, header ...string) ibmcloud.Interceptor {
	return func(w http.ResponseWriter, r *http.Request) bool {
		if r.Host != host {
			return false
		}
		if header != nil {
			w.Header().Set(header[0], header[1])
		}
		w.WriteHeader(status)
		fmt.Fprint(w, body)
		return true
	}
}

// delay holds back requests with a method, and drops those whose caller gives up.
func delay(method string, d time.Duration) ibmcloud.Interceptor {
	return func(_ http.ResponseWriter, r *http.Request) bool {
		if r.Method != method || r.Host != ibmcloud.APIHost {
			return false
		}
		select {
		case <-time.After(d):
			return false
		case <-r.Context().Done():
			return true
		}
	}
}

func TestRouteIsWrittenOnlyWhenItIsWrong(t *testing.T) {
	scenario(t, func(t *testing.T, cloud *ibmcloud.Workspace, n *node) {
		n.do(decide.Acquire)
		n.expect(true, false, "")
		n.do(decide.TakeOver)
		n.claim.Round++
		n.do(decide.TakeOver)
		n.expect(true, false, "")
		time.Sleep(3 * time.Hour)
		n.expect(true, false, "")
		if calls := len(cloud.Calls()); cloud.Writes() != 1 || calls > 375 || len(cloud.Tokens()) != 4 {
			t.Errorf("three hours took %d writes, %d calls and %d tokens", cloud.Writes(), calls, len(cloud.Tokens()))
		}

		cloud.SetRoutes(ourRoute(hop2))
		n.claim.Round++
		n.do(decide.TakeOver)
		expectHops(t, cloud, hop1)
	})
}

func TestMissingOrDisabledRouteIsMended(t *testing.T) {
	scenario(t, func(t *testing.T, cloud *ibmcloud.Workspace, n *node) {
		n.do(decide.Acquire)
		disabled := ourRoute(hop2)
		disabled.Enabled, disabled.Advertise = false, "disable"
		for _, routes := range [][]ibmcloud.Route{nil, {disabled}} {
			cloud.SetRoutes(routes...)
			time.Sleep(40 * time.Second)
			expectHops(t, cloud, hop1)
			n.expect(true, false, "")
		}
		if r := cloud.Routes()[0]; r.State != "deployed" || r.Advertise != "disable" {
			t.Errorf("the route is %+v", r)
		}
	})
}

func TestTwoOwnersSeldomMoveTheRoute(t *testing.T) {
	scenario(t, func(t *testing.T, cloud *ibmcloud.Workspace, n *node) {
		rival := newNode(t, cloud, hop2)
		n.do(decide.Acquire)
		rival.do(decide.Acquire)
		time.Sleep(10 * time.Second)
		n.expect(false, false, reason.RouteElsewhere)
		expectHops(t, cloud, hop2)
		time.Sleep(time.Hour)
		if cloud.Writes() < 4 || cloud.Writes() > 12 {
			t.Errorf("an hour's partition took %d writes", cloud.Writes())
		}
		rival.Set(decide.Announcements{})
		time.Sleep(17 * time.Minute)
		n.expect(true, false, "")
	})
}

func TestNodesThatCreateAtOnceEndWithOneRoute(t *testing.T) {
	for _, refuses := range []bool{false, true} {
		scenario(t, func(t *testing.T, cloud *ibmcloud.Workspace, n *node) {
			cloud.RefusesDuplicates = refuses
			cloud.Intercept(delay(http.MethodPost, time.Second))
			rival := newNode(t, cloud, hop2)
			n.do(decide.Acquire)
			rival.do(decide.Acquire)
			time.Sleep(5 * time.Second)
			if len(cloud.Routes()) != 1 || n.Claimed()[vip].Delivered == rival.Claimed()[vip].Delivered {
				t.Errorf("there are the routes %+v, and the states %+v and %+v", cloud.Routes(), n.Claimed(), rival.Claimed())
			}
		})
	}
}

func TestForeignRoutesAreNeverTouched(t *testing.T) {
	scenario(t, func(t *testing.T, cloud *ibmcloud.Workspace, n *node) {
		// One of them even points at this node, and one has anyvip's name and another destination.
		foreign := []ibmcloud.Route{ibmcloud.NewRoute("theirs", "10.200.0.1/32", hop1), ibmcloud.NewRoute("anyvip-10.200.0.1", "10.200.0.9", hop2)}
		cloud.SetRoutes(foreign...)
		n.do(decide.Acquire)
		time.Sleep(time.Hour)
		n.expect(false, false, reason.ForeignRoute)
		n.do(decide.Remove)
		if cloud.Writes() != 0 {
			t.Fatalf("there were %d writes", cloud.Writes())
		}

		cloud.SetRoutes(append(foreign, ourRoute(hop2))...)
		n.do(decide.Acquire)
		n.expect(true, false, reason.ForeignRoute)
		expectHops(t, cloud, hop1, hop2, hop1)
	})
}

func TestLostClaimCancelsItsWrite(t *testing.T) {
	scenario(t, func(t *testing.T, cloud *ibmcloud.Workspace, n *node) {
		cloud.SetRoutes(ourRoute(hop2))
		cloud.Intercept(delay(http.MethodPut, time.Second))
		n.do(decide.TakeOver)
		n.expect(false, false, reason.RouteMoving)
		n.Set(decide.Announcements{})
		calls := len(cloud.Calls())
		time.Sleep(time.Hour)
		expectHops(t, cloud, hop2)
		if len(cloud.Calls()) != calls || len(n.Claimed()) != 0 {
			t.Errorf("the node goes on: %v, %v", cloud.Calls()[calls:], n.Claimed())
		}
	})
}

func TestRemovalOutlastsItsClaimAndItsSecret(t *testing.T) {
	for nextHop, left := range map[string][]string{hop1: nil, hop2: {hop2}} {
		scenario(t, func(t *testing.T, cloud *ibmcloud.Workspace, n *node) {
			n.do(decide.Acquire)
			cloud.SetRoutes(ourRoute(nextHop))
			cloud.Intercept(answer(ibmcloud.APIHost, http.StatusBadGateway, ""))
			n.key = ""
			n.do(decide.Remove)
			n.Set(decide.Announcements{})
			time.Sleep(time.Minute)
			cloud.Intercept(nil)
			time.Sleep(time.Minute)
			expectHops(t, cloud, left...)
			n.mu.Lock()
			defer n.mu.Unlock()
			if len(n.tasks)+len(n.states) > 0 {
				t.Error("the address is not forgotten")
			}
		})
	}
}

func TestFaultsAreNamedAndRetried(t *testing.T) {
	for name, c := range map[string]struct {
		fault ibmcloud.Interceptor
		why   v1alpha1.Reason
		local bool
	}{
		"server error": {answer(ibmcloud.APIHost, 500, "<html>"), reason.CloudError, false},
		"not JSON":     {answer(ibmcloud.APIHost, 200, "<html>"), reason.CloudError, false},
		"redirect":     {answer(ibmcloud.IAMHost, 307, "", "Location", "https://"+ibmcloud.APIHost+"/elsewhere"), reason.CloudError, false},
		"no token":     {answer(ibmcloud.IAMHost, 200, "{}"), reason.CloudError, false},
		"rate limit":   {answer(ibmcloud.APIHost, 429, ""), reason.CloudThrottled, false},
		"forbidden":    {answer(ibmcloud.APIHost, 403, ""), reason.CloudKeyRefused, true},
		"unknown key":  {answer(ibmcloud.IAMHost, 400, ""), reason.CloudKeyRefused, true},
		"silence":      {delay(http.MethodGet, time.Hour), reason.CloudUnreachable, true},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(t *testing.T, cloud *ibmcloud.Workspace, n *node) {
				cloud.Intercept(c.fault)
				n.do(decide.Acquire)
				if n.Claimed()[vip].Failed {
					t.Error("one failed call makes the node give way")
				}
				time.Sleep(5 * time.Minute)
				n.expect(false, c.local, c.why)
				if calls := len(cloud.Calls()); calls > 30 {
					t.Errorf("five minutes took %d calls", calls)
				}
				cloud.Intercept(nil)
				time.Sleep(time.Minute)
				n.expect(true, false, "")

				cloud.Intercept(c.fault)
				time.Sleep(2 * time.Hour)
				n.expect(true, false, c.why)
				n.key = "a new key"
				n.claim.Round++
				n.do(decide.Acquire)
				time.Sleep(time.Minute)
				if !n.Claimed()[vip].Delivered {
					t.Error("a new key or round makes the node forget that it has the traffic")
				}
				if slices.ContainsFunc(cloud.Calls(), func(call ibmcloud.Call) bool { return call.Path == "/elsewhere" }) {
					t.Error("a redirect was followed")
				}
			})
		})
	}
}

func TestRetryAfterHoldsEvenForANewRound(t *testing.T) {
	for header, pause := range map[string]time.Duration{"90": 90 * time.Second, "Sat, 01 Jan 2000 00:02:00 GMT": 2 * time.Minute, "86400": 5 * time.Minute} {
		scenario(t, func(t *testing.T, cloud *ibmcloud.Workspace, n *node) {
			cloud.Intercept(answer(ibmcloud.APIHost, 429, "", "Retry-After", header))
			n.do(decide.Acquire)
			cloud.Intercept(nil)
			n.claim.Round++
			n.do(decide.Acquire)
			time.Sleep(pause - time.Second)
			n.expect(false, false, reason.CloudThrottled)
			time.Sleep(pause/5 + 2*time.Second)
			n.expect(true, false, "")
		})
	}
}

func TestTokenServesWhileIAMIsDownAndIsReplacedWhenRefused(t *testing.T) {
	scenario(t, func(t *testing.T, cloud *ibmcloud.Workspace, n *node) {
		n.do(decide.Acquire)
		cloud.Intercept(answer(ibmcloud.IAMHost, 503, ""))
		time.Sleep(59 * time.Minute)
		n.expect(true, false, "")
		cloud.Intercept(nil)
		time.Sleep(5 * time.Minute)

		cloud.RevokeTokens()
		cloud.SetRoutes(ourRoute(hop2))
		n.claim.Round++
		n.do(decide.TakeOver)
		time.Sleep(time.Second)
		n.expect(true, false, "")
	})
}

func TestNextHopOutsideTheWorkspaceFails(t *testing.T) {
	scenario(t, func(t *testing.T, cloud *ibmcloud.Workspace, _ *node) {
		n := newNode(t, cloud, "10.9.0.11")
		n.do(decide.Acquire)
		n.expect(false, false, reason.RouteMoving)
		time.Sleep(30 * time.Second)
		n.expect(false, true, reason.RouteNotDeployed)
	})
}

func TestEchoedSecretsAreHidden(t *testing.T) {
	for _, host := range []string{ibmcloud.IAMHost, ibmcloud.APIHost} {
		scenario(t, func(t *testing.T, cloud *ibmcloud.Workspace, n *node) {
			var forms []string
			cloud.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
				secret := r.PostFormValue("apikey") + strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
				forms = []string{secret, secret[:24], base64.RawURLEncoding.EncodeToString([]byte(secret))}
				echo := "bad\n" + strings.Join(forms, " ")
				return answer(host, 400, fmt.Sprintf(`{"description": %q, "errorCode": %[1]q, "errorMessage": %[1]q}`, echo))(w, r)
			})
			n.do(decide.Acquire)
			message := n.Claimed()[vip].Why.Message
			for _, form := range append(forms, "\n") {
				if strings.Contains(message, form) || !strings.Contains(message, host+" answers") {
					t.Errorf("the message is %q", message)
				}
			}
		})
	}
}
