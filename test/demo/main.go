// Command demo shows three API servers in two racks sharing a VIP, and times their failovers.
package main

import (
	"crypto/tls"
	"fmt"
	"net"
	"os"
	"strings"
	"syscall"
	"time"

	"anyvip.dev/anyvip/test/lab"
)

const url = "https://" + lab.VIP + ":6443/version"

const picture = `
           client
             |
           spine
          /     \
      leaf1     leaf2       FRR, with ECMP and BFD
      /   \       |
    cp1   cp2    cp3        kube-apiserver and anyvip-agent
`

func main() {
	// After Ctrl-C the lab removes itself.
	if !lab.Run(demo) {
		os.Exit(1)
	}
}

func demo(t lab.T) {
	fmt.Println("Building anyvip, and a fabric of network namespaces…")
	lab.Binary(t, "anyvip-agent")
	f := lab.NewFabric(t, lab.Options{Racks: 2})
	fmt.Print(picture)
	racks := []*lab.Rack{f.Racks[0], f.Racks[0], f.Racks[1]}
	var nodes []*lab.Node
	var listed []*lab.Server // They all start at once and have no operator, so the file lists them.
	for i, rack := range racks {
		node := rack.AddNode(fmt.Sprint("cp", i+1))
		nodes, listed = append(nodes, node), append(listed, &lab.Server{Node: node})
	}
	config := f.Peers() + lab.Manifest("VIPAdvertisement", "api",
		"addresses: ["+lab.VIP+"]", "healthChecks:", `  - http: {url: "https://localhost:6443/readyz"}`) + lab.SiblingKey(listed...)
	fmt.Printf("\nEvery node has this one file:\n\n%s\n", indent(config))

	etcd := f.Racks[0].AddNode("etcd").StartEtcd()
	var agents []*lab.Agent
	var servers []*lab.APIServer
	for _, node := range nodes {
		agents = append(agents, node.StartAgent(config))
		servers = append(servers, node.StartAPIServer(etcd))
	}
	settle := func() {
		for i, rack := range racks {
			servers[i].WaitReady()
			rack.Leaf.WaitBFD(nodes[i].Name)
		}
		for _, agent := range agents {
			agent.WaitSiblings(len(agents) - 1)
		}
		f.Client.WaitAnswers(url, "cp1", "cp2", "cp3")
	}
	fmt.Println("Each announces the VIP once its API server is ready…")
	settle()

	load := f.Client.StartLoad(url, lab.Measuring)
	time.Sleep(2 * time.Second)
	fmt.Printf("\nThe spine routes %s via %v, and leaf1 via %v.\n", lab.VIP, f.Spine.Via(lab.VIP), racks[0].Leaf.Via(lab.VIP))
	answers := load.Stop().Answers()
	fmt.Printf("A client opens 100 connections a second. Answers: cp1 %d, cp2 %d, cp3 %d.\n", answers["cp1"], answers["cp2"], answers["cp3"])

	showDrain(t, f, nodes[0])
	settle()

	var summary strings.Builder
	for i, fault := range []struct {
		what           string
		inject, repair func()
	}{
		{"API server killed", func() { servers[0].Signal(syscall.SIGKILL) }, servers[0].Start},
		{"API server frozen", func() { servers[1].Signal(syscall.SIGSTOP) }, func() { servers[1].Signal(syscall.SIGCONT) }},
		{"node cut off", nodes[2].CutOff, nodes[2].Reconnect},
	} {
		fmt.Printf("\n%s: %s\n", nodes[i].Name, fault.what)
		outage := f.Client.StartLoad(url, lab.Measuring).Trial(fault.inject).Milliseconds()
		status, _ := nodes[i].CLI("status", "--state-dir", nodes[i].StateDir())
		fmt.Printf("Outage: %d ms. On %s, anyvip status says:\n\n%s\n", outage, nodes[i].Name, indent(status))
		fmt.Fprintf(&summary, "%-18s %5d ms\n", fault.what, outage)
		fault.repair()
		settle()
		fmt.Printf("Repaired: %s serves again.\n", nodes[i].Name)
	}
	fmt.Printf("\nFrom the fault to the last failed request:\n\n%s", indent(summary.String()))
}

// showDrain drains a node while a client has connections open to all the API servers.
func showDrain(t lab.T, f *lab.Fabric, node *lab.Node) {
	const connections = 60
	var conns []net.Conn
	for range connections {
		// The lab's API servers have certificates of their own making.
		conns = append(conns, tls.Client(f.Client.Connect(lab.VIP+":6443").Conn, &tls.Config{InsecureSkipVerify: true}))
	}
	uploads, own := f.Upload(conns), 0
	for _, conn := range conns {
		if conn.(*tls.Conn).ConnectionState().PeerCertificates[0].Subject.CommonName == node.Name {
			own++
		}
	}
	fmt.Printf("\nA client keeps %d connections busy, %d of them to %s.\n", connections, own, node.Name)
	for _, command := range []string{"drain", "undrain"} {
		out, code := node.CLI(command, "--state-dir", node.StateDir())
		lab.Must(t, lab.Expect(code == 0, "anyvip %s: %s", command, out))
		broken := 0
		for _, errs := range uploads.Broken() {
			broken += len(errs)
		}
		status, _ := node.CLI("status", "--state-dir", node.StateDir())
		fmt.Printf("\n%s: anyvip %s\n%d connections broke. On %[1]s, anyvip status says:\n\n%[4]s", node.Name, command, broken, indent(status))
	}
	for _, conn := range conns {
		_ = conn.Close()
	}
}

func indent(text string) string {
	return "    " + strings.ReplaceAll(strings.TrimRight(text, "\n"), "\n", "\n    ") + "\n"
}
