package chaos_test

import (
	"context"
	"flag"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"anyvip.dev/anyvip/test/lab"
)

var (
	saturateFor = flag.Duration("saturate", 0, "how long TestNoFalseAlarms runs")
	soakFor     = flag.Duration("soak", 0, "how long TestSoak runs")
)

// metric sums the series of one metric of the agent on a host.
func metric(t testing.TB, h *lab.Host, name string) (sum float64) {
	t.Helper()
	text := h.Page("/metrics")
	found := regexp.MustCompile(`(?m)^`+name+`(?:\{.*\})? (\S+)$`).FindAllStringSubmatch(text, -1)
	if found == nil {
		t.Fatalf("no %s among:\n%s", name, text)
	}
	for _, m := range found {
		value, err := strconv.ParseFloat(m[1], 64)
		lab.Must(t, err)
		sum += value
	}
	return sum
}

func TestNoFalseAlarms(t *testing.T) {
	if *saturateFor == 0 {
		t.Skip("takes the whole machine: run make endurance")
	}
	w := newWorld(t)
	busy := w.masters[0]
	filler := repeat(1000, func(i int) string {
		return fmt.Sprintf("---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: c%d}, data: {text: %s}}\n", i, strings.Repeat("x", 4096))
	})
	busy.api.Kubectl(filler, "create", "-f", "-")

	var checks []func()
	for _, leaf := range w.Leaves() {
		checks = append(checks, leaf.HoldSessions())
	}
	transitions := func() (sum float64) {
		for _, m := range w.masters {
			sum += metric(t, m.Host, "anyvip_vip_transitions_total")
		}
		return sum
	}
	before, routes := transitions(), busy.Rack.Leaf.Watch(lab.VIP)

	for range 4 {
		busy.Start("timeout", fmt.Sprint(saturateFor.Seconds()), "sh", "-c", "while :; do :; done")
	}
	client, err := rest.HTTPClientFor(busy.api.Config())
	lab.Must(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), *saturateFor)
	defer cancel()
	var listers sync.WaitGroup
	var lists atomic.Int64
	for range 16 {
		listers.Go(func() {
			req, _ := http.NewRequestWithContext(ctx, http.MethodGet, busy.api.URL+"/api/v1/configmaps", nil)
			for ctx.Err() == nil {
				if resp, err := client.Do(req); err == nil {
					if n, _ := io.Copy(io.Discard, resp.Body); n > 4e6 {
						lists.Add(1)
					}
					resp.Body.Close()
				}
			}
		})
	}
	listers.Wait()

	t.Logf("%d lists of 4 MiB in %v", lists.Load(), *saturateFor)
	for _, check := range checks {
		check()
	}
	if changes, moved := routes(), transitions()-before; len(changes) != 1 || moved != 0 || lists.Load() == 0 {
		t.Errorf("%v changes of state; the route at the switch: %v", moved, changes)
	}
}

// TestSoak churns advertisements, peers, sessions and a backend around one agent and the manager.
func TestSoak(t *testing.T) {
	if *soakFor == 0 {
		t.Skip("takes half an hour: run make endurance")
	}
	w := newWorld(t, "drainTime: 1s")
	m := w.masters[2]
	leaf := m.Rack.Leaf
	gauges := []string{"go_goroutines", "process_open_fds", "process_resident_memory_bytes"}
	samples := map[string][]float64{}
	for i, end := 0, time.Now().Add(*soakFor); time.Now().Before(end); i++ {
		name, address := fmt.Sprint("churn", i), fmt.Sprintf("10.200.%d.%d", 1+i/250%250, 1+i%250)
		extra := lab.Manifest("VIPAdvertisement", name, "addresses: ["+address+"]", "drainTime: 0",
			fmt.Sprintf(`healthChecks: [{http: {url: "http://localhost/readyz?%d"}}, {tcp: {port: 80}}]`, i)) +
			lab.Manifest("BGPPeer", leaf.Name, "address: "+leaf.Addr.String(), fmt.Sprint("localASN: ", m.Rack.NodeASN),
				"acceptDefaultRoute: true", "holdTime: 12s")
		m.api.Kubectl(extra, "create", "-f", "-")
		leaf.WaitVia(address, m.Name)
		m.Configure(w.files + fmt.Sprintln("#", i))
		if i%8 == 0 {
			[]func(){m.Backend.Kill, m.Backend.Freeze, func() { m.Backend.Fail(503) }}[i%3]()
			w.waitNoPath(m, ingressVIP)
			m.Backend.Restore()
		}
		m.api.Kubectl(extra, "delete", "-f", "-")
		leaf.WaitVia(address)
		w.waitWhole()
		for _, gauge := range gauges {
			for who, host := range map[string]*lab.Host{"the agent's ": m.Host, "the manager's ": w.Client.Host} {
				samples[who+gauge] = append(samples[who+gauge], metric(t, host, gauge))
			}
		}
		time.Sleep(2 * time.Second) // the pace of the churn
	}
	for name, s := range samples {
		// The first quarter is warm-up.
		early, late := median(s[len(s)/4:len(s)/2]), median(s[len(s)*3/4:])
		t.Logf("%s over %d rounds: %.0f, then %.0f", name, len(s), early, late)
		if late > 1.1*early+1 {
			t.Errorf("%s grew", name)
		}
	}
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
