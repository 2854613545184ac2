package inventory

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	bmo "github.com/metal3-io/baremetal-operator/apis/metal3.io/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/reason"
)

// running is a provisioned host with a NIC, whose MAC is NAME-N, on each of the switches.
func running(name string, switches ...string) Host {
	h := Host{&bmo.BareMetalHost{}, &bmo.HardwareDetails{}}
	h.ObjectMeta = metav1.ObjectMeta{Namespace: "ns", Name: name, UID: types.UID("uid-" + name), Annotations: map[string]string{}}
	h.Spec = bmo.BareMetalHostSpec{Online: true, Image: &bmo.Image{URL: "a"}}
	h.Status = bmo.BareMetalHostStatus{PoweredOn: true, Provisioning: bmo.ProvisionStatus{State: bmo.StateProvisioned, Image: bmo.Image{URL: "a"}}}
	for i, s := range switches {
		nic := bmo.NIC{Name: fmt.Sprint("eth", i), MAC: fmt.Sprint(name, "-", i), LLDP: &bmo.LLDP{SwitchSystemName: s}}
		h.Hardware.NIC = append(h.Hardware.NIC, nic, nic) // as a dual-stack NIC is listed
	}
	return h
}

func TestMatch(t *testing.T) {
	hosts := []Host{running("a", "s"), running("b", "s")}
	for _, h := range hosts {
		h.Hardware.NIC = append(h.Hardware.NIC, bmo.NIC{Name: "usb0", MAC: "bmc"})
	}
	for _, c := range []struct{ providerID, macs, want string }{
		{"baremetalhost:///ns/b/some-uid", "a-0", "b"},
		{"metal3://ns/b/machine", "", "b"},
		{"metal3://uid-b", "", "b"},
		{"", "bmc B-0", "b"},
		{"aws:///ns/b", "a-0", "a"},
		{"metal3://other/b/machine", "", ""},
		{"metal3://", "", ""},
		{"", "bmc", ""},
		{"", "a-0 b-0", ""},
	} {
		meta := metav1.ObjectMeta{Name: "n"}
		var got string
		for _, m := range Match(hosts, []corev1.Node{{ObjectMeta: meta, Spec: corev1.NodeSpec{ProviderID: c.providerID}}},
			[]v1alpha1.BGPNodeState{{ObjectMeta: meta, Status: v1alpha1.NodeStatus{MACs: strings.Fields(c.macs)}}}) {
			if m.Node != nil {
				got += m.Host.Name
			}
		}
		if got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func TestSwitchLabels(t *testing.T) {
	long := strings.Repeat("leaf.", 20)
	h := running("a", "Leaf 1 (row/2)\n", long+"a", long+"b", "")
	h.Hardware.NIC[6].LLDP.SwitchID = "00:1c:73:00:00:01"
	got := h.WithSwitches(map[string]string{"mine": "x", v1alpha1.SwitchLabelPrefix + "old": ""})
	for key := range got {
		if faults := validation.IsQualifiedName(key); faults != nil {
			t.Errorf("%s: %v", key, faults)
		}
	}
	if len(got) != 5 || !got.Has("mine") || !got.Has("switch.anyvip.dev/Leaf-1-row-2") || !got.Has("switch.anyvip.dev/00-1c-73-00-00-01") {
		t.Errorf("got %v", got)
	}

	h.Labels = map[string]string{v1alpha1.SwitchLabelPrefix + "recabled": "yes"}
	if got := h.WithSwitches(nil).String(); got != "switch.anyvip.dev/recabled=" {
		t.Errorf("with a label on the host: got %s", got)
	}
	if kept := running("b").WithSwitches(got); !maps.Equal(kept, got) {
		t.Errorf("with no LLDP: got %v", kept)
	}
}

func TestWhenAHostIsGoing(t *testing.T) {
	state := func(s bmo.ProvisioningState) func(Host) { return func(h Host) { h.Status.Provisioning.State = s } }
	annotate := func(key string) func(Host) { return func(h Host) { h.Annotations[key] = "" } }
	offline := func(h Host) { h.Spec.Online = false }
	deleted := func(h Host) { h.DeletionTimestamp = new(metav1.Now()) }
	noImage := func(h Host) { h.Spec.Image = nil }
	unpowered := func(h Host) { h.Status.PoweredOn = false }
	custom := func(h Host) {
		h.Spec.Image, h.Status.Provisioning.Image = nil, bmo.Image{}
		h.Spec.CustomDeploy, h.Status.Provisioning.CustomDeploy = &bmo.CustomDeploy{Method: "m"}, &bmo.CustomDeploy{Method: "m"}
	}
	type edits = []func(Host)
	for i, c := range []struct {
		edits   edits
		drained bool
		want    string
	}{
		{},
		{drained: true},
		{edits: edits{offline}, want: "offline"},
		{edits: edits{annotate("reboot.metal3.io")}, want: "rebooted"},
		{edits: edits{annotate("reboot.metal3.io/fence"), state(bmo.StateExternallyProvisioned)}, want: "rebooted"},
		{edits: edits{deleted}, want: "deleted"},
		{edits: edits{noImage}, want: "deprovisioned"},
		{edits: edits{func(h Host) { h.Spec.Image.URL = "b" }}, want: "deprovisioned"},
		{edits: edits{state(bmo.StateDeprovisioning)}, want: "deprovisioned"},
		{edits: edits{custom, func(h Host) { h.Spec.CustomDeploy = nil }}, want: "deprovisioned"},
		{edits: edits{unpowered}, drained: true, want: "powered off"},
		// These keep running, and a drain would take their VIPs for good.
		{edits: edits{unpowered}},
		{edits: edits{custom}},
		{edits: edits{annotate("reboot.metal3.iox")}},
		{edits: edits{noImage, state(bmo.StateExternallyProvisioned)}},
		{edits: edits{noImage, offline, unpowered, state(bmo.StateUnmanaged)}},
		{edits: edits{deleted, annotate(bmo.DetachedAnnotation)}},
		{edits: edits{offline, annotate(bmo.PausedAnnotation)}},
	} {
		h := running("a")
		for _, edit := range c.edits {
			edit(h)
		}
		if got := h.whyStopping(c.drained); !strings.HasSuffix(got, c.want) || (got == "") != (c.want == "") {
			t.Errorf("case %d: got %q, want %q", i, got, c.want)
		}
	}
}

func TestOneControlPlaneNodeIsLeft(t *testing.T) {
	// A letter a node: Going, Drained and going, Up, Not ready, drained by an Admin, a going Worker.
	for cluster, want := range map[string]string{"GUU": "0", "GGU": "01", "GGG": "12", "DDG": "01", "DDD": "12", "GNA": "", "G": "", "WG": "0", "W": "0"} {
		var machines []Machine
		nodes := make([]corev1.Node, len(cluster))
		for i, kind := range cluster {
			n, h := &nodes[i], running("h")
			n.Name, h.Spec.Online = fmt.Sprint(i), !strings.ContainsRune("GDW", kind)
			if kind != 'W' {
				n.Labels = map[string]string{"node-role.kubernetes.io/control-plane": ""}
			}
			if kind != 'N' {
				n.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
			}
			n.Annotations = map[rune]map[string]string{'D': {v1alpha1.Metal3DrainAnnotation: "x"}, 'A': {v1alpha1.DrainAnnotationPrefix + "admin": "x"}}[kind]
			machines = append(machines, Machine{Host: h, Node: n})
		}
		if got := strings.Join(slices.Sorted(maps.Keys(Drains(machines, nodes))), ""); got != want {
			t.Errorf("%s: drains %q, want %q", cluster, got, want)
		}
	}
}

func TestCoverage(t *testing.T) {
	peers := []v1alpha1.BGPPeer{{ObjectMeta: metav1.ObjectMeta{Name: "p"}, Spec: v1alpha1.BGPPeerSpec{
		Address: "10.1.0.1", LocalASN: 65101,
		NodeSelector: &metav1.LabelSelector{MatchLabels: map[string]string{v1alpha1.SwitchLabelPrefix + "s1": "", "role": "edge"}},
	}}}
	sessions := func(states ...v1alpha1.SessionState) *v1alpha1.NodeStatus {
		status := &v1alpha1.NodeStatus{}
		for _, s := range states {
			status.Sessions = append(status.Sessions, v1alpha1.SessionStatus{State: s})
		}
		return status
	}
	const up, down = v1alpha1.SessionEstablished, v1alpha1.SessionDown
	bonded := running("a", "s1", "s1")
	bonded.Annotations[v1alpha1.UplinksAnnotation] = "1"
	for i, c := range []struct {
		machine Machine
		want    v1alpha1.Reason
	}{
		{Machine{Host: running("a", "s1", "s2")}, ""},
		{Machine{Host: running("a", "s3")}, reason.NoPeerForSwitches},
		{Machine{Host: running("a")}, ""},
		{Machine{Host: running("a", "s1", "s2"), State: sessions(up, up)}, ""},
		{Machine{Host: running("a", "s1", "s2"), State: sessions(up, down)}, reason.FewerSessions},
		{Machine{Host: running("a", "s1", "s1"), State: sessions(up)}, reason.FewerSessions},
		{Machine{Host: bonded, State: sessions(up)}, ""},
		{Machine{Host: running("a", "s1"), State: sessions()}, reason.NoPeerForSwitches},
		{Machine{Host: running("a", "s3"), State: sessions(up)}, ""},
	} {
		if got := Reports([]Machine{c.machine}, peers)[0]; got.Reason != c.want {
			t.Errorf("case %d: got %+v, want %q", i, got, c.want)
		}
	}
}

// FuzzSwitchName takes whatever a switch says by LLDP.
func FuzzSwitchName(f *testing.F) {
	f.Add("Leaf 1/a (" + strings.Repeat("x", 70) + ")")
	f.Fuzz(func(t *testing.T, text string) {
		if name := switchName(text); name != "" && len(validation.IsQualifiedName(v1alpha1.SwitchLabelPrefix+name)) > 0 {
			t.Errorf("%q is no label", name)
		}
	})
}
