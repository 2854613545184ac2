package manifest

import (
	"errors"
	"io"
	"strings"
	"testing"
)

func FuzzParse(f *testing.F) {
	f.Add(clean)
	f.Add("kind: List\nitems:\n" + item(peer) + item(secret+"data: &d {a: YQ==}\nstringData: {<<: *d}"))
	f.Add("{apiVersion: anyvip.dev/v1alpha1, kind: AddressPool, metadata: {name: p}, spec: {cidrs: [10.9.0.0/24], namespaceSelector: {}}}")
	f.Add("{apiVersion: anyvip.dev/v1alpha1, kind: HostSet, spec: {minimum: {memory: 1Gi}, networks: [{name: a, interfaces: [b]}]}}")
	f.Add(vip + "      interval: 1s\n    - {tcp: {port: 22}}\n  communities: [no-export, '1:2', '1:2:3']\n  preferredNodes: [a]\n")
	f.Fuzz(func(t *testing.T, text string) {
		for _, read := range []func(string, io.Reader) (*Objects, error){Parse, ParseCluster} {
			got, err := read("f.yaml", strings.NewReader(text))
			if faults, _ := errors.AsType[Errors](err); (got == nil) == (len(faults) == 0) {
				t.Fatalf("got %v and %v: want objects or faults", got, err)
			} else if got == nil {
				continue
			}
			clashes, _ := Shared([]Cluster{{"a", got.Config}, {"b", got.Config}})
			for _, a := range got.Config.Advertisements {
				for _, addr := range a.Addresses {
					if !addr.IsGlobalUnicast() || len(clashes) == 0 {
						t.Errorf("%v is accepted as a VIP, or in two clusters at once", addr)
					}
				}
			}
		}
	})
}
