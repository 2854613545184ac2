package hostset

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	bmo "github.com/metal3-io/baremetal-operator/apis/metal3.io/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/metal3/inventory"
	"anyvip.dev/anyvip/internal/reason"
)

// pool returns free hosts, each in the rack that the first letter of its name gives.
func pool(names string) (hosts []inventory.Host) {
	for name := range strings.FieldsSeq(names) {
		h := inventory.Host{BareMetalHost: &bmo.BareMetalHost{}, Hardware: &bmo.HardwareDetails{
			CPU: bmo.CPU{Arch: "x86_64", Count: 8}, RAMMebibytes: 65536, Storage: []bmo.Storage{{SizeBytes: 1}, {SizeBytes: bmo.TeraByte}},
			NIC: []bmo.NIC{{Name: "eth0", MAC: "02:00:00:00:00:01", LLDP: &bmo.LLDP{SwitchSystemName: name[:1]}}},
		}}
		h.ObjectMeta = metav1.ObjectMeta{Namespace: "ns", Name: name, Labels: map[string]string{v1alpha1.PoolLabel: ""}, Annotations: map[string]string{}}
		h.Status.Provisioning.State = bmo.StateAvailable
		hosts = append(hosts, h)
	}
	return hosts
}

func planOf(t *testing.T, spec string, hosts []inventory.Host) *Plan {
	t.Helper()
	set := &v1alpha1.HostSet{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "web"}}
	if err := yaml.UnmarshalStrict([]byte("{"+spec+"}"), &set.Spec); err != nil {
		t.Fatal(err)
	}
	image := v1alpha1.OSImageSpec{OS: v1alpha1.OSLinux, Architecture: "x86_64", Checksum: strings.Repeat("0", 64)}
	template, err := NewTemplate(set.Spec, image, "http://store/x", nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	return NewPlan(set, template, hosts)
}

// step checks the plan's steps, takes them, and returns the set's Ready message.
func step(t *testing.T, spec string, hosts []inventory.Host, want string) string {
	t.Helper()
	p := planOf(t, spec, hosts)
	ready := meta.FindStatusCondition(p.Status(reason.Why{}, nil).Conditions, v1alpha1.ConditionReady)
	var got []string
	for _, s := range p.Steps {
		got = append(got, fmt.Sprint(s.Action, ":", s.Old.Name))
		*s.Old = *s.New
	}
	slices.Sort(got)
	if strings.Join(got, " ") != want {
		t.Fatalf("with %s: got steps %v, want %s (%s)", spec, got, want, ready.Message)
	}
	return ready.Reason + ": " + ready.Message
}

func TestOnlyFreeAndSuitableHostsAreClaimed(t *testing.T) {
	const spec = `replicas: 1, minimum: {cpus: 8, memory: 64Gi, disk: 1T}, networks: [{name: x, interfaces: [eth0]}],
		hostSelector: {matchLabels: {switch.anyvip.dev/a: ""}}`
	step(t, spec, pool("a1"), "Claim:a1")
	for want, edit := range map[string]func(inventory.Host){
		"no label": func(h inventory.Host) { h.Labels = nil },
		"in use": func(h inventory.Host) {
			h.Spec.ConsumerRef = &corev1.ObjectReference{Kind: "Machine", Namespace: "ns", Name: "web"}
		},
		"in use (1)":        func(h inventory.Host) { h.Spec.ExternallyProvisioned = true },
		"an image":          func(h inventory.Host) { h.Spec.Image = &bmo.Image{} },
		"boot data":         func(h inventory.Host) { h.Spec.NetworkData = &corev1.SecretReference{} },
		"anyvip.dev/failed": func(h inventory.Host) { h.Annotations[v1alpha1.FailedAnnotation] = "other: x" },
		"unhealthy":         func(h inventory.Host) { h.Annotations["capm3.metal3.io/unhealthy"] = "" },
		"paused":            func(h inventory.Host) { h.Annotations[bmo.PausedAnnotation] = "" },
		"in error":          func(h inventory.Host) { h.Status.ErrorMessage = "x" },
		"not available":     func(h inventory.Host) { h.Status.Provisioning.State = bmo.StateInspecting },
		"not available (1)": func(h inventory.Host) { h.DeletionTimestamp = new(metav1.Now()) },
		"namespace: none":   func(h inventory.Host) { h.Namespace = "other" },
		"not selected":      func(h inventory.Host) { h.Hardware.NIC[0].LLDP = nil },
		"not x86_64":        func(h inventory.Host) { h.Spec.Architecture = "aarch64" },
		"too few CPUs":      func(h inventory.Host) { h.Hardware.CPU.Count-- },
		"too little memory": func(h inventory.Host) { h.Hardware.RAMMebibytes-- },
		"too small a disk":  func(h inventory.Host) { h.Hardware.Storage[1].SizeBytes-- },
		"no NIC named eth0": func(h inventory.Host) { h.Hardware.NIC[0].Name = "eno1" },
	} {
		hosts := pool("a1")
		edit(hosts[0])
		if got := step(t, spec, hosts, ""); !strings.HasPrefix(got, "NotEnoughHosts") || !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestSpreadsAcrossRacksBothWays(t *testing.T) {
	hosts := pool("a1 a2 a3 a4 b1 b2 c1")
	step(t, "replicas: 3", hosts, "Claim:a1 Claim:b1 Claim:c1")
	step(t, "replicas: 6", hosts, "Claim:a2 Claim:a3 Claim:b2 Provision:a1 Provision:b1 Provision:c1")
	step(t, "replicas: 6", hosts, "Provision:a2 Provision:a3 Provision:b2")
	step(t, "replicas: 4", hosts, "Release:a3 Release:b2")
	hosts[6].Annotations[v1alpha1.RemoveFirstAnnotation] = ""
	step(t, "replicas: 3", hosts, "GiveBack:a3 GiveBack:b2 Release:c1")
	// A host with its image written outranks the spread.
	hosts[0].Status.Provisioning.State, hosts[1].Status.Provisioning.State = bmo.StateProvisioned, bmo.StateProvisioned
	step(t, "replicas: 2", hosts, "GiveBack:c1 Release:b1")
}

func TestAnAddressIsHeldUntilTheHostIsWiped(t *testing.T) {
	const network = ", networks: [{name: x, interfaces: [eth0], ranges: [{subnet: 10.0.0.0/24, from: 10.0.0.5, to: 10.0.0.6}]}]"
	hosts := pool("a1 a2 z1")
	hosts[2].Namespace, hosts[2].Annotations[v1alpha1.AddressesAnnotation] = "other", "10.0.0.5"
	step(t, "replicas: 2"+network, hosts, "Claim:a1")
	step(t, "replicas: 2"+network, hosts, "Provision:a1")
	hosts[0].Status.Provisioning.State = bmo.StateProvisioned

	// An administrator has the host imaged anew.
	hosts[0].Spec.Image = nil
	step(t, "replicas: 1"+network, hosts, "")
	hosts[0].Status.Provisioning.State = bmo.StateAvailable
	step(t, "replicas: 1"+network, hosts, "Provision:a1")
	if got := hosts[0].Annotations[v1alpha1.AddressesAnnotation]; got != "10.0.0.6" {
		t.Errorf("got %s", got)
	}

	hosts[0].Status.Provisioning.State, hosts[0].Spec.DisablePowerOff = bmo.StateProvisioned, true
	step(t, "replicas: 0"+network, hosts, "Release:a1")
	if !hosts[0].Spec.Online {
		t.Error("a host that cannot be powered off was set offline")
	}
	if got := step(t, "replicas: 1"+network, hosts, ""); !strings.Contains(got, "no free IPv4 address") {
		t.Errorf("got %s", got)
	}
	hosts[0].Status.Provisioning.State = bmo.StateAvailable
	step(t, "replicas: 1"+network, hosts, "GiveBack:a1")
	step(t, "replicas: 1"+network, hosts, "Claim:a1")
}

func TestNoEditOrErrorReleasesAProvisionedHost(t *testing.T) {
	hosts := pool("a1 a2")
	step(t, "replicas: 1", hosts, "Claim:a1")
	step(t, "replicas: 1", hosts, "Provision:a1")
	hosts[0].Labels = nil
	hosts[0].Status = bmo.BareMetalHostStatus{ErrorType: bmo.ProvisioningError, Provisioning: bmo.ProvisionStatus{State: bmo.StateProvisioned}}
	step(t, "replicas: 1, maxReplacements: 3, minimum: {cpus: 99}, hostSelector: {matchLabels: {a: b}}, networks: [{name: x, interfaces: [eth0]}]", hosts, "")
}

func TestOnlyANewErrorFailsAnAvailableHost(t *testing.T) {
	const spec = "replicas: 1, maxReplacements: 1"
	for name, giveUpAgain := range map[string]func(*bmo.BareMetalHostStatus){
		"after new attempts": func(s *bmo.BareMetalHostStatus) { s.OperationHistory.Provision.Start = metav1.Now() },
		"with no attempt":    func(s *bmo.BareMetalHostStatus) { s.ErrorCount++ },
	} {
		t.Run(name, func(t *testing.T) {
			hosts := pool("a1")
			status := &hosts[0].Status
			status.ErrorType, status.ErrorMessage, status.ErrorCount = bmo.ProvisioningError, "retry limit (5) reached", 1
			step(t, spec, hosts, "Claim:a1")
			step(t, spec, hosts, "Provision:a1")
			step(t, spec, hosts, "")
			giveUpAgain(status)
			step(t, spec, hosts, "SetAside:a1")
			step(t, spec, hosts, "GiveBack:a1")
			step(t, spec, hosts, "")
		})
	}
}
