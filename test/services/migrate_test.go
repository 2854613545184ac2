package services

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/cli/migrate"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/test/apiserver"
	"anyvip.dev/anyvip/test/lab"
)

// installMetalLB puts resources of MetalLB's kinds in the API, with no schema.
func (s *site) installMetalLB() {
	for _, o := range []struct{ kind, version, spec string }{
		{"BGPPeer", "v1beta2", fmt.Sprintf("myASN: %d, peerASN: %d, peerAddress: %s, holdTime: 60s, bfdProfile: patient", s.fabric.Racks[0].NodeASN, s.leaf.ASN, s.leaf.Addr)},
		{"BFDProfile", "v1beta1", "receiveInterval: 5000, detectMultiplier: 10"},
		{"IPAddressPool", "v1beta1", "addresses: [10.201.0.0-10.201.0.99]"},
		{"BGPAdvertisement", "v1beta1", "communities: ['65000:7']"},
	} {
		plural := strings.ToLower(o.kind) + "s"
		s.Apply(fmt.Sprintf(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[1]s.metallb.io}
spec:
  group: metallb.io
  scope: Namespaced
  names: {kind: %[2]s, plural: %[1]s}
  versions: [{name: %[3]s, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
`, plural, o.kind, o.version))
		apiserver.Eventually(s.t, "the API takes a "+o.kind, func() error {
			_, err := s.Admin.Kubectl(fmt.Sprintf("---\n{apiVersion: metallb.io/%s, kind: %s, metadata: {name: patient}, spec: {%s}}", o.version, o.kind, o.spec), "apply", "-f", "-")
			return err
		})
	}
}

// startSpeaker has BIRD stand in for MetalLB's speaker.
func (n *node) startSpeaker(addrs []string) *lab.Process {
	return n.StartBIRD(fmt.Sprintf(`router id %s;
		protocol device {}
		protocol static { ipv4; route %s/32 blackhole; }
		protocol bgp { local as %d; neighbor %s as %d; connect delay time 1; ipv4 { import none; export all; }; }
	`, n.Addr, strings.Join(addrs, "/32 blackhole; route "), n.site.fabric.Racks[0].NodeASN, n.site.leaf.Addr, n.site.leaf.ASN))
}

// The steps are those of docs/migrating.md.
func TestAMoveChangesNoAddressAndLosesNoRequest(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.FRR, 2)
	s.Admin.MustKubectl("", "delete", "bgppeers,addresspools,vipadvertisements", "--all")
	s.installMetalLB()
	s.Admin.MustKubectl("", "create", "namespace", "other")
	addrs := []string{"10.201.0.0", "10.201.0.53", "10.209.0.9"}
	shared := annotate("metallb.io/allow-shared-ip", "dns")
	adopted := map[*corev1.Service]string{}
	give := func(name, addr string, options ...option) {
		svc := s.create(name, append(options, func(svc *corev1.Service) { svc.Spec.LoadBalancerClass = nil })...)
		svc.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: addr}}
		lab.Must(t, s.Client.Status().Update(t.Context(), svc))
		slice := newSlice(name, true, s.nodes[0].pod(ready), s.nodes[1].pod(ready))
		slice.Namespace = svc.Namespace
		lab.Must(t, s.Client.Create(t.Context(), slice))
		adopted[svc] = addr
	}
	give("first", addrs[0], local)
	give("dns", addrs[1], shared, annotate("metallb.io/loadBalancerIPs", addrs[1]))
	give("dns", addrs[1], shared, port(81), func(svc *corev1.Service) { svc.Namespace = "other" })
	give("poolless", addrs[2])
	var speakers []*lab.Process
	for _, n := range s.nodes {
		n.startProxy()
		speakers = append(speakers, n.startSpeaker(addrs))
	}
	var loads []*lab.Load
	for svc, addr := range adopted {
		s.leaf.WaitVia(addr, "n1", "n2")
		target := url(addr, int(svc.Spec.Ports[0].Port))
		for _, n := range s.nodes {
			n.WaitAnswers(target, "n1", "n2")
		}
		s.fabric.Client.WaitAnswers(target, "n1", "n2")
		loads = append(loads, s.fabric.Client.StartLoad(target, lab.LoadOptions{PerSecond: 25, Timeout: lab.Patience}))
	}
	routes := s.leaf.Watch(addrs[0])

	var plan migrate.Plan
	lab.Must(t, json.Unmarshal([]byte(s.anyvip("migrate", "-o", "json")), &plan))
	if len(plan.Services) != len(adopted) || slices.ContainsFunc(plan.Services, func(o migrate.Outcome) bool { return o.Change != migrate.Kept }) {
		t.Fatalf("the plan has %+v", plan.Services)
	}
	s.Apply(s.anyvip("migrate"))
	s.manager.Stop(syscall.SIGTERM)
	s.startManager(plan.ManagerFlags...)
	for svc, addr := range adopted {
		if svc.Name == "poolless" {
			s.wantGrant(svc, reason.AddressNotAllowed, addr)
		} else {
			s.wantGrant(svc, reason.Allocated, addr)
		}
	}
	for _, n := range s.nodes {
		n.startAgent()
		n.agent.WaitSession("patient", v1alpha1.SessionDown, reason.SessionClash)
	}
	for _, n := range s.nodes {
		// For its first moments an agent tells its siblings that it announces. A user's move comes later.
		n.agent.WaitStatus(func(status v1alpha1.NodeStatus) bool {
			return status.Siblings.Reachable == 1 && status.Siblings.Nodes[0].Announced == 0
		})
	}
	// Unlike a request, each of these is sure to be open whenever the switch moves connections.
	uploads := s.fabric.Client.StartUploads(20, addrs[0]+":80", addrs[1]+":80")
	for i, n := range s.nodes {
		speakers[i].Stop()
		n.agent.WaitSession("patient", v1alpha1.SessionEstablished, "")
		for _, addr := range addrs {
			s.leaf.WaitVia(addr, "n1", "n2")
		}
		uploads.WantNoneBroken("the move of " + n.Name)
	}
	s.waitAnnounced("poolless", "announced from 2 nodes")

	for _, load := range loads {
		lab.Must(t, load.Finish().Err())
	}
	if slices.ContainsFunc(routes(), func(c lab.Change) bool { return c.Via == nil }) {
		t.Errorf("the move left a gap: %v", routes())
	}
	if paths := s.leaf.Paths(addrs[1]); !slices.Contains(paths[0].Communities, "65000:7") {
		t.Errorf("the paths are %v", paths)
	}
}
