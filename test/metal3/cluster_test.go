// Package metal3 tests the inventory and bare metal on demand against a real API
// server, with Metal3's own CRDs, simulated hosts and the shipped RBAC.
package metal3

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	bmo "github.com/metal3-io/baremetal-operator/apis/metal3.io/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/controllers/metal3"
	"anyvip.dev/anyvip/test/apiserver"
	"anyvip.dev/anyvip/test/lab"
)

var eventually = apiserver.Eventually

// bareMetal is a cluster with Metal3 and config/baremetal.
type bareMetal struct {
	*apiserver.Server
	account apiserver.Identity
	options metal3.Options
}

func startBareMetal(t testing.TB) *bareMetal {
	s := apiserver.Start(t, apiserver.Options{})
	s.InstallMetal3()
	s.Install("config/baremetal")
	ip, _, _ := net.SplitHostPort(s.Address)
	return &bareMetal{s, s.ServiceAccount(v1alpha1.DefaultNamespace, metal3.BareMetalName),
		metal3.Options{StoreDir: t.TempDir(), StoreListen: ip + ":30680", StoreHost: ip, StorePort: 30680}}
}

// run starts the shipped program. The last of two equal flags counts.
func (b *bareMetal) run(t testing.TB) *apiserver.Process {
	return b.RunManager(lab.Binary(t, "anyvip-manager"), "--kubeconfig", b.account.Kubeconfig(), "--agent-image=", "--baremetal",
		"--store-dir", b.options.StoreDir, "--store-listen", b.options.StoreListen, "--store-host", b.options.StoreHost)
}

// site is one namespace of hosts.
type site struct {
	t         testing.TB
	server    *apiserver.Server
	namespace string
}

func newSite(t testing.TB, s *apiserver.Server, namespace string) site {
	lab.Must(t, s.Client.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}))
	return site{t, s, namespace}
}

func (s site) kubectl(stdin string, args ...string) (string, error) {
	return s.server.Admin.Kubectl(stdin, append([]string{"-n", s.namespace}, args...)...)
}

func (s site) do(command string) {
	s.t.Helper()
	_, err := s.kubectl("", strings.Fields(command)...)
	lab.Must(s.t, err)
}

// grant is the step of the manual that opens a namespace to HostSets.
func (s site) grant() {
	s.do("create rolebinding anyvip-baremetal --clusterrole anyvip-baremetal-hosts --serviceaccount anyvip-system:anyvip-baremetal")
}

func (s site) apply(kind, name string, spec ...string) {
	s.t.Helper()
	_, err := s.kubectl(lab.Manifest(kind, name, spec...), "apply", "-f", "-")
	lab.Must(s.t, err)
}

func (s site) get(name string, into client.Object) error {
	return s.server.Client.Get(s.t.Context(), client.ObjectKey{Namespace: s.namespace, Name: name}, into)
}

func (s site) hosts() []bmo.BareMetalHost {
	var list bmo.BareMetalHostList
	lab.Must(s.t, s.server.Client.List(s.t.Context(), &list, client.InNamespace(s.namespace)))
	return list.Items
}

func (s site) patchHost(name, patch string) {
	s.t.Helper()
	h := &bmo.BareMetalHost{ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: name}}
	lab.Must(s.t, s.server.Client.Patch(s.t.Context(), h, client.RawPatch(types.MergePatchType, []byte(patch))))
}

var lastMAC atomic.Uint32

// addHost registers a host whose NICs ens1f0 and ens1f1 go to the switches RACK-a and RACK-b.
func (s site) addHost(name, rack string, labels ...string) (*bmo.BareMetalHost, *bmo.HardwareDetails) {
	hw := &bmo.HardwareDetails{CPU: bmo.CPU{Arch: "x86_64", Count: 32}, RAMMebibytes: 1 << 17, Storage: []bmo.Storage{{SizeBytes: bmo.TeraByte}}}
	for i, side := range []string{"-a", "-b"} {
		n := lastMAC.Add(1)
		hw.NIC = append(hw.NIC, bmo.NIC{
			Name: fmt.Sprint("ens1f", i), MAC: fmt.Sprintf("02:00:00:00:%02x:%02x", n>>8, n&255),
			LLDP: &bmo.LLDP{SwitchSystemName: rack + side, PortID: "Ethernet7"},
		})
	}
	id := metav1.ObjectMeta{Namespace: s.namespace, Name: name}
	h := &bmo.BareMetalHost{ObjectMeta: id, Spec: bmo.BareMetalHostSpec{BootMACAddress: hw.NIC[0].MAC}}
	for _, label := range labels {
		metav1.SetMetaDataLabel(&h.ObjectMeta, label, "")
	}
	lab.Must(s.t, s.server.Client.Create(s.t.Context(), &bmo.HardwareData{ObjectMeta: id, Spec: bmo.HardwareDataSpec{HardwareDetails: hw}}))
	lab.Must(s.t, s.server.Client.Create(s.t.Context(), h))
	return h, hw
}

// waitHosts waits until every host is in the state.
func (s site) waitHosts(state bmo.ProvisioningState) {
	s.t.Helper()
	eventually(s.t, "the hosts are "+string(state), func() error {
		for _, h := range s.hosts() {
			if h.Status.Provisioning.State != state {
				return fmt.Errorf("%s is %s", h.Name, h.Status.Provisioning.State)
			}
		}
		return nil
	})
}

// addImage publishes content as a raw image.
func (s site) addImage(name string, os v1alpha1.OSFamily, content string) {
	s.addImageFrom(name, os, []byte(content), func(w http.ResponseWriter, r *http.Request) { serve(w, r, []byte(content)) })
}

func (s site) addImageFrom(name string, os v1alpha1.OSFamily, content []byte, source http.HandlerFunc) {
	server := httptest.NewServer(source)
	s.t.Cleanup(func() { server.CloseClientConnections(); server.Close() })
	s.apply("OSImage", name, "os: "+string(os), "format: raw", "url: "+server.URL, fmt.Sprintf("checksum: SHA256:%X", sha256.Sum256(content)))
}

func serve(w http.ResponseWriter, r *http.Request, content []byte) {
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
}

// condition checks that a current condition's "REASON: MESSAGE" holds the text.
func condition(conditions []metav1.Condition, generation int64, kind, text string) error {
	c := meta.FindStatusCondition(conditions, kind)
	return lab.Expect(c != nil && c.ObservedGeneration == generation && strings.Contains(c.Reason+": "+c.Message, text), "got %+v", c)
}

func (s site) waitImage(name, text string) (image v1alpha1.OSImage) {
	s.t.Helper()
	eventually(s.t, "OSImage "+name+" says "+text, func() error {
		image = v1alpha1.OSImage{}
		lab.Must(s.t, s.get(name, &image))
		return condition(image.Status.Conditions, image.Generation, v1alpha1.ConditionReady, text)
	})
	return image
}

func (s site) waitSet(name, kind, text string) (set v1alpha1.HostSet) {
	s.t.Helper()
	eventually(s.t, "HostSet "+name+" says "+text, func() error {
		set = v1alpha1.HostSet{}
		lab.Must(s.t, s.get(name, &set))
		return condition(set.Status.Conditions, set.Generation, kind, text)
	})
	return set
}

// wantClean waits until no set is left, and checks that none left a trace on a host.
func (s site) wantClean() {
	s.t.Helper()
	eventually(s.t, "the sets are gone", func() error {
		var sets v1alpha1.HostSetList
		lab.Must(s.t, s.server.Client.List(s.t.Context(), &sets, client.InNamespace(s.namespace)))
		return lab.Expect(len(sets.Items) == 0, "got %+v", sets.Items)
	})
	for _, h := range s.hosts() {
		delete(h.Annotations, v1alpha1.FailedAnnotation)
		secret := s.get("anyvip-"+string(h.UID), &corev1.Secret{})
		if strings.HasPrefix(consumer(&h), v1alpha1.KindHostSet) || h.Spec.Online || h.Spec.Image != nil || len(bootSecrets(&h))+len(h.Annotations) > 0 || secret == nil {
			s.t.Errorf("%s is left with %+v and %v; reading its Secret: %v", h.Name, h.Spec, h.Annotations, secret)
		}
	}
}
