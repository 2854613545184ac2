package agent_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"anyvip.dev/anyvip/test/lab"
)

// contender is one way to keep a VIP on healthy backends.
type contender struct {
	name string
	url  string
	// bird puts it below BIRD, which unlike FRR does not hold each change back for 50 ms.
	bird bool
	// period is that of its slowest timer. Faults come at a random point in it.
	period time.Duration
	// start runs it on a server, and returns the process that holds the VIP.
	start func(t lab.T, f *lab.Fabric, s *lab.Server) *lab.Process
	// bfd is true if it is not at full strength until BFD is up.
	bfd bool
	// restart makes it forget the last trial, for which it would hold a backend down.
	restart bool
}

// Every tuned contender checks each 100 ms with a timeout of 200 ms, and acts on two failures.
const tunedCheck = "interval: 100ms, timeout: 200ms, failureThreshold: 2"

var contenders = []contender{
	anyvip("anyvip", true, ""),
	belowBIRD(anyvip("anyvip, BIRD as the switch", true, "")),
	exabgp("ExaBGP", 5*time.Second, "", "", ""),
	keepalived("keepalived+haproxy", 5*time.Second, "1", "inter 5s fall 3 rise 1", ""),

	exabgp("ExaBGP, tuned", time.Second, "hold-time 3;", "--interval 0.1 --fast-interval 0.1 --fall 2 --rise 1", "--max-time 0.2"),
	anyvip("anyvip, ExaBGP's timers", false, tunedCheck, "holdTime: 3s", "bfd: {enabled: false}", "gracefulRestartTime: 0s"),

	keepalived("keepalived+haproxy, tuned", time.Second, "0.1", "inter 100ms fall 2 rise 1",
		"timeout check 200ms\ntimeout connect 200ms\nretries 3\noption redispatch 1"),
	anyvip("anyvip, keepalived's timers", true, tunedCheck, "bfd: {interval: 100ms}"),
	belowBIRD(anyvip("the same, BIRD as the switch", true, tunedCheck, "bfd: {interval: 100ms}")),
}

func belowBIRD(c contender) contender {
	c.bird = true
	return c
}

func anyvip(name string, bfd bool, timers string, peer ...string) contender {
	advertisement := lab.Manifest("VIPAdvertisement", "api", "addresses: ["+lab.VIP+"]",
		`healthChecks: [{http: {url: "http://localhost/readyz"}, `+timers+"}]")
	return contender{name: name, url: lab.URL, period: time.Second, bfd: bfd, restart: true,
		start: func(_ lab.T, f *lab.Fabric, s *lab.Server) *lab.Process {
			return s.StartAgent(f.Peers(peer...) + advertisement + lab.SiblingKey()).Process
		}}
}

func exabgp(name string, period time.Duration, neighbour, timers, curl string) contender {
	return contender{name: name, url: lab.URL, period: period, start: func(t lab.T, _ *lab.Fabric, s *lab.Server) *lab.Process {
		check := s.WriteFile("healthcheck", fmt.Sprintf(`#!/bin/sh
exec /usr/bin/python3 -m exabgp healthcheck --no-syslog --withdraw-on-down --ip %s %s \
	--command 'curl --silent --fail --noproxy 127.0.0.1 %s http://127.0.0.1/readyz'
`, lab.VIP, timers, curl))
		if err := os.Chmod(check, 0o755); err != nil {
			t.Fatalf("%v", err)
		}
		leaf := s.Rack.Leaf
		config := s.WriteFile("exabgp.conf", fmt.Sprintf(`
process check {
	run %s;
	encoder text;
}
neighbor %s {
	router-id %s;
	local-address %[3]s;
	local-as %d;
	peer-as %d;
	%s
	api {
		processes [ check ];
	}
}
`, check, leaf.Addr, s.Addr, s.Rack.NodeASN, leaf.ASN, neighbour))
		return s.Start("env", "exabgp_daemon_user=root", "exabgp_api_cli=false", "exabgp", config)
	}}
}

// The VIP is in the rack's own subnet. n1 holds it, and its haproxy balances over all three backends.
func keepalived(name string, period time.Duration, advertInterval, timers, tuning string) contender {
	return contender{name: name, url: "http://" + onLinkVIP + ":8000/", period: period, start: func(_ lab.T, _ *lab.Fabric, s *lab.Server) *lab.Process {
		if !strings.Contains(s.Run("ss", "-Htln"), ":8000 ") {
			s.Start("haproxy", "-db", "-f", s.WriteFile("haproxy.cfg", fmt.Sprintf(`
global
	maxconn 2000
listen api
	bind :8000
	mode tcp
	balance roundrobin
	timeout connect 10s
	timeout client 1m
	timeout server 1m
	option httpchk GET /readyz
	%s
	default-server check %s
	server n1 10.1.0.11:80
	server n2 10.1.0.12:80
	server n3 10.1.0.13:80
`, tuning, timers)))
		}
		return s.StartKeepalived(onLinkVIP+"/32", advertInterval)
	}}
}

// arena is a contender on three servers below one switch. Faults strike n1.
type arena struct {
	contender
	*lab.Fabric
	t       lab.T
	servers []*lab.Server
	n1      *lab.Server
	speaker *lab.Process
}

// newSwitch has the BGP timers of FRR's data-centre profile, which cut ExaBGP's default hold time of
// three minutes to nine seconds.
func (c contender) newSwitch(t lab.T) *lab.Fabric {
	if c.bird {
		return lab.NewFabric(t, lab.Options{Router: lab.BIRD})
	}
	f := lab.NewFabric(t, lab.Options{})
	f.Spine.Ask("configure\nrouter bgp\nneighbor ANYVIP timers 3 9")
	return f
}

func newArena(t lab.T, c contender) *arena {
	a := &arena{contender: c, Fabric: c.newSwitch(t), t: t}
	a.servers = a.AddServers(1, 1, 1)
	for _, s := range slices.Backward(a.servers) {
		a.n1, a.speaker = s, c.start(t, a.Fabric, s)
	}
	a.settle()
	return a
}

// settle waits until the contender is back at full strength.
func (a *arena) settle() {
	if a.restart {
		a.speaker.Kill()
	}
	if !a.speaker.Running() {
		a.speaker = a.start(a.t, a.Fabric, a.n1)
		a.n1.Backend.WaitProbes(3)
	}
	if a.bfd {
		a.Spine.WaitBFD("n1")
	}
	if a.url != lab.URL {
		holds := func(s *lab.Server) bool { return s.HasAddress(onLinkVIP) }
		a.Until("n1 alone holds the VIP", func() bool { return holds(a.n1) && !slices.ContainsFunc(a.servers[1:], holds) })
		// When two masters meet again, the switch may be left with the loser's MAC address.
		a.Spine.IP("neighbour flush to %s", onLinkVIP)
	}
	a.Client.WaitAnswers(a.url, "n1", "n2", "n3")
}
