package source

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/agent/kube"
)

// rig is a Source with a folder of files, an API and a state folder that the test controls.
type rig struct {
	*Source
	t               *testing.T
	dir             string
	files           *Files
	snapshot        *kube.Snapshot
	apiErr, loadErr error
	stored          map[string][]byte
}

func (r *rig) Snapshot() *kube.Snapshot { return r.snapshot }
func (r *rig) Err() error               { return r.apiErr }

func newRig(t *testing.T) *rig {
	r := &rig{t: t, dir: t.TempDir(), files: &Files{}, stored: map[string][]byte{}}
	r.restart()
	return r
}

func (r *rig) restart() {
	r.snapshot = nil
	r.Source = New(Options{
		API:   r,
		Files: func() *Files { return r.files },
		Save:  func(name string, v any) { r.stored[name], _ = json.Marshal(v) },
	}, ReadStored(func(name string, v any) error {
		if r.loadErr != nil || r.stored[name] == nil {
			return r.loadErr
		}
		return json.Unmarshal(r.stored[name], v)
	}))
}

// write saves a file with a peer for each "name=AS".
func (r *rig) write(file string, peers ...string) {
	var text strings.Builder
	for _, p := range peers {
		name, asn, _ := strings.Cut(p, "=")
		fmt.Fprintf(&text, "---\n{apiVersion: anyvip.dev/v1alpha1, kind: BGPPeer, metadata: {name: %s}, spec: {address: 10.1.0.1, localASN: %s}}\n", name, asn)
	}
	if err := os.WriteFile(filepath.Join(r.dir, file), []byte(text.String()), 0o600); err != nil {
		r.t.Fatal(err)
	}
	r.files = FileOptions{Paths: []string{r.dir}, MayBeEmpty: true}.read(r.files)
}

func apiPeer(name string, asn int64) *v1alpha1.BGPPeer {
	return &v1alpha1.BGPPeer{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1alpha1.BGPPeerSpec{Address: "10.1.0.1", LocalASN: asn}}
}

func (r *rig) setAPI(peers ...*v1alpha1.BGPPeer) { r.snapshot = &kube.Snapshot{Peers: peers} }

// want compares the peers in force, as "name=AS", and then the reasons of the problems.
func (r *rig) want(want string) {
	r.t.Helper()
	var got []string
	for _, p := range r.Config().Peers {
		got = append(got, fmt.Sprint(p.Name, "=", p.LocalASN))
	}
	for _, p := range r.Problems() {
		got = append(got, string(p.Reason))
	}
	if strings.Join(got, " ") != want {
		r.t.Fatalf("got %q, want %q", got, want)
	}
}

func TestAPIReplacesFilesByNameAndKeepsTheLastGoodVersion(t *testing.T) {
	r := newRig(t)
	r.write("a.yaml", "a=1", "b=1")
	r.want("a=1 b=1 APIUnreachable")
	r.setAPI(apiPeer("c", 2), apiPeer("a", 2), apiPeer("d", 2))
	r.want("a=2 b=1 c=2 d=2")
	r.setAPI(apiPeer("c", -1), apiPeer("a", 3), apiPeer("d", 3), apiPeer("never-valid", -1))
	r.want("a=3 b=1 c=2 d=3 InvalidObject InvalidObject")
	r.apiErr = errors.New("injected")
	r.want("a=3 b=1 c=2 d=3 InvalidObject InvalidObject APIUnreachable")
	r.apiErr = nil
	r.setAPI()
	r.want("a=1 b=1")
}

func TestBadFileKeepsItsObjectsAndHoldsUpNoOtherFile(t *testing.T) {
	r := newRig(t)
	r.setAPI()
	r.write("1.yaml", "a=1", "b=1")
	r.write("2.yaml", "c=1")
	r.write("1.yaml", "a=2", "b=typo")
	r.want("a=1 b=1 c=1 InvalidConfig")
	r.write("2.yaml", "c=2", "d=2")
	r.want("a=1 b=1 c=2 d=2 InvalidConfig")
	r.write("1.yaml")
	r.want("a=1 b=1 c=2 d=2 InvalidConfig")
	r.write("1.yaml", "a=2")
	r.want("a=2 c=2 d=2")

	// Of two files that define one object, neither is known to be the right one.
	r.write("0.yaml", "c=3")
	r.want("a=2 c=2 d=2 InvalidConfig")
}

func TestRestartWithoutTheAPIUsesWhatWasStored(t *testing.T) {
	r := newRig(t)
	if r.Config().Complete {
		t.Error("the configuration is complete before the API has ever been read")
	}
	peer := apiPeer("a", 2)
	peer.Spec.PasswordSecretRef = &v1alpha1.SecretKeyRef{Name: "s", Key: "used"}
	r.setAPI(peer)
	r.snapshot.Node = &corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"rack": "1"}}}
	r.snapshot.Secrets = []*corev1.Secret{{ObjectMeta: metav1.ObjectMeta{Name: "s"}, Data: map[string][]byte{"used": []byte("x"), "unused": []byte("y")}}}
	r.want("a=2")
	if strings.Contains(fmt.Sprintf("%s", r.stored), "unused") {
		t.Errorf("a key that nothing uses was stored: %s", r.stored)
	}

	r.restart()
	r.want("a=2 APIUnreachable")
	if c := r.Config(); !c.Complete || string(c.Secrets["s"]["used"]) != "x" || c.Node.Labels["rack"] != "1" {
		t.Errorf("got %+v", c)
	}

	r.loadErr = errors.New("injected")
	r.restart()
	r.want("StateError APIUnreachable")
	r.setAPI(peer)
	r.want("a=2")
}

func TestBothSiblingKeysCountAndADeletedOneStays(t *testing.T) {
	r := newRig(t)
	secret := func(key string) map[string][]byte { return map[string][]byte{v1alpha1.SiblingKey: []byte(key)} }
	r.files = &Files{objects: objects{secrets: []secretVersion{{name: v1alpha1.SiblingSecret, parsed: secret("the key in the files")}}}}
	for _, step := range []struct {
		snapshot kube.Snapshot
		want     string
	}{
		{kube.Snapshot{Secrets: []*corev1.Secret{{ObjectMeta: metav1.ObjectMeta{Name: v1alpha1.SiblingSecret}, Data: secret("the key in the API\n")}}}, "[the key in the API the key in the files]"},
		{kube.Snapshot{}, "[the key in the API the key in the files]"},
		{kube.Snapshot{Uninstalled: true}, "[the key in the files]"},
	} {
		r.snapshot = &step.snapshot
		if got := fmt.Sprint(r.Config().Siblings.Keys); got != step.want {
			t.Errorf("got %s, want %s", got, step.want)
		}
	}
}
