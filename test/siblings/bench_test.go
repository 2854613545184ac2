package siblings_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"anyvip.dev/anyvip/internal/nodeapi/control"
	"anyvip.dev/anyvip/test/lab"
)

// BenchmarkSteadyState compares what a client gets from three nodes with siblings and without, in alternating rounds.
func BenchmarkSteadyState(b *testing.B) {
	const rounds, span = 15, time.Second
	var clients []*lab.Node
	for _, key := range []string{"", lab.SiblingKey()} {
		f := lab.NewFabric(b, lab.Options{Router: lab.BIRD})
		servers := f.AddServers(1, 1, 1)
		lab.Announce(servers, f.Peers(lab.PatientBFD)+lab.Advertisement()+key)
		f.Spine.WaitVia(lab.VIP, "n1", "n2", "n3")
		for _, server := range servers {
			go discard(server.Listen(":9"))
			if key != "" {
				server.Agent.WaitSiblings(2)
			}
			// Nodes under Kubernetes track connections in any case.
			server.Nft("table inet proxy { chain input { type filter hook input priority 0; ct state invalid drop; }; }")
		}
		f.Client.Sysctl("net.ipv4.tcp_max_tw_buckets=0")
		clients = append(clients, f.Client)
	}
	for _, load := range []struct {
		unit string
		// run works until the deadline, and returns how much it has done.
		run func(client *lab.Node, deadline time.Time) float64
	}{
		{"MB/s uploaded", func(client *lab.Node, deadline time.Time) float64 { return upload(client, deadline) / 1e6 }},
		{"connections a second", connect},
	} {
		var rates [2][]float64
		var ratios []float64
		for round := range rounds {
			for turn := range clients {
				i := (turn + round) % len(clients)
				rates[i] = append(rates[i], load.run(clients[i], time.Now().Add(span))/span.Seconds())
			}
			ratios = append(ratios, rates[1][round]/rates[0][round])
		}
		fmt.Printf("  %-22s without siblings %6.0f, with %6.0f; median ratio %.3f\n", load.unit, median(rates[0]), median(rates[1]), median(ratios))
	}
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

func discard(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			_, _ = io.Copy(io.Discard, conn)
			_ = conn.Close()
		}()
	}
}

func upload(client *lab.Node, deadline time.Time) (bytes float64) {
	conn, block := client.Connect(lab.VIP+":9"), make([]byte, 256<<10)
	defer conn.Close()
	for time.Now().Before(deadline) {
		n, _ := conn.Write(block)
		bytes += float64(n)
	}
	return bytes
}

// connect makes HTTP requests, each on a connection of its own.
func connect(client *lab.Node, deadline time.Time) float64 {
	var answered atomic.Int64
	var running sync.WaitGroup
	for range 4 {
		running.Go(func() {
			for time.Now().Before(deadline) {
				if _, err := client.Get(lab.URL); err == nil {
					answered.Add(1)
				}
			}
		})
	}
	running.Wait()
	return float64(answered.Load())
}

// BenchmarkManySiblings drains one of 100 siblings that hold 100,000 connections. It is alone in
// its rack, so the spine rehashes them all.
func BenchmarkManySiblings(b *testing.B) {
	const nodes, racks, crowds, perCrowd = 100, 10, 8, 12_500
	f := lab.NewFabric(b, lab.Options{Router: lab.BIRD, Racks: racks})
	places := []int{1}
	for i := range nodes - 1 {
		places = append(places, 2+i%(racks-1))
	}
	servers := f.AddServers(places...)
	// The hundred nodes share two cores, so their timers are slow.
	config := f.Peers("bfd: {interval: 3s}", "holdTime: 90s") + lab.SiblingKey(servers[:3]...) +
		lab.Manifest("VIPAdvertisement", "api", "addresses: ["+lab.VIP+"]", "alwaysHealthy: true", "drainTime: 0s")
	lab.Binary(b, "anyvip-agent")
	b.Setenv("GOMAXPROCS", "1")
	start := time.Now()
	// They join ten at a time, since each join has all the others rewrite their rules on those two cores.
	for joined := 10; joined <= nodes; joined += 10 {
		lab.Announce(servers[joined-10:joined], config)
		waitReachable(b, servers[joined-10:joined], joined-1)
	}
	waitReachable(b, servers, nodes-1)
	for _, server := range servers {
		for i := range crowds {
			// The kernel acknowledges data on connections that wait to be accepted.
			listener := server.Listen(fmt.Sprint(":", 1000+i))
			b.Cleanup(func() { _ = listener.Close() })
		}
	}
	fmt.Printf("  %d siblings know each other after %v\n", nodes, time.Since(start).Round(time.Second))

	var all []*crowd
	for i := range crowds {
		all = append(all, startCrowd(b, f.Client, fmt.Sprint(lab.VIP, ":", 1000+i), perCrowd))
	}
	passed := func(kind string) (sum int) {
		for _, server := range servers {
			sum += server.Passed(kind)
		}
		return sum
	}
	send := func(when string) {
		asked, existing, broken, start := passed("asked"), passed("existing"), 0, time.Now()
		for _, c := range all {
			broken += c.send()
		}
		took := time.Since(start).Round(100 * time.Millisecond)
		fmt.Printf("  %-18s %d of %d broke; %6d packets were passed by asking and %6d directly, in %v\n",
			when, broken, crowds*perCrowd, passed("asked")-asked, passed("existing")-existing, took)
		if broken > 0 {
			b.Fail()
		}
	}
	send("before")
	if out, code := servers[0].CLI("drain", "--state-dir", servers[0].StateDir()); code != 0 {
		b.Fatal(strings.TrimSpace(out))
	}
	f.Until("the spine drops the rack", func() bool { return len(f.Spine.NextHops(lab.VIP)) == racks-1 })
	send("after the drain")
	send("once more")
	largest := 0.0
	for _, server := range servers {
		largest = max(largest, lab.ResidentMiB(b, server.Agent.PID()))
	}
	fmt.Printf("  the largest agent has %.0f MiB\n", largest)
}

// waitReachable is Agent.WaitSiblings for a machine with no time to spare for polling.
func waitReachable(b *testing.B, servers []*lab.Server, n int) {
	for _, server := range servers {
		lab.Must(b, wait.PollUntilContextTimeout(b.Context(), time.Second, 3*time.Minute, true, func(ctx context.Context) (bool, error) {
			status, err := control.Status(ctx, server.StateDir())
			return err == nil && int(status.Siblings.Reachable) == n, nil
		}))
	}
}
