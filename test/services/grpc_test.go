package services

import (
	"fmt"
	"testing"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/test/lab"
)

// etcd has gRPC's own implementation of the health service.
func TestGRPCChecksAgainstEtcd(t *testing.T) {
	t.Parallel()
	fabric := lab.NewFabric(t, lab.Options{Router: lab.BIRD})
	leaf, n := fabric.Racks[0].Leaf, &node{Node: fabric.Racks[0].AddNode("n1"), site: &site{control: &control{t: t}}}
	cert := fabric.CA().Server("etcd", "localhost", "127.0.0.1")
	etcd := n.Start(lab.Tool(t, "etcd"), "--data-dir", t.TempDir(), "--unsafe-no-fsync", "--cert-file", cert.CertFile, "--key-file", cert.KeyFile,
		"--listen-client-urls=http://127.0.0.1:2379,https://127.0.0.1:2479", "--advertise-client-urls=http://127.0.0.1:2379")
	check := func(name, addr, grpc string) string {
		return advertise(name, "addresses: ["+addr+"]", "healthChecks: [{grpc: {"+grpc+"}, timeout: 30s}]")
	}
	n.agent = n.StartAgent(fabric.Peers(lab.PatientBFD) +
		check("plain", "10.200.0.1", "port: 2379") +
		check("tls", "10.200.0.2", fmt.Sprintf("port: 2479, tls: true, ca: {file: %s}", fabric.CA().CertFile)) +
		check("unknown", "10.200.0.3", "port: 2379, service: nothing"))
	leaf.WaitVia("10.200.0.1", "n1")
	leaf.WaitVia("10.200.0.2", "n1")
	n.agent.WaitStatus(func(s v1alpha1.NodeStatus) bool {
		return len(s.VIPs) == 3 && s.VIPs[2].Checks[0].Message == `the gRPC server does not know the service "nothing"`
	})
	etcd.Kill()
	leaf.WaitVia("10.200.0.1")
	leaf.WaitVia("10.200.0.2")
	n.waitEntry("plain", v1alpha1.VIPWithdrawn, reason.BackendRefused)
}
