package migrate

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/spec/manifest"
)

// The API groups of the products.
const (
	metalLBGroup = "metallb.io"
	ciliumGroup  = "cilium.io"
)

// Object is a Kubernetes object of any kind.
type Object struct {
	metav1.TypeMeta
	metav1.ObjectMeta `json:"metadata"`
	Spec              json.RawMessage `json:"spec"`

	whole []byte // as JSON
}

func (o Object) String() string { return o.Kind + "/" + o.Name }

// is reports whether o has one of the kinds, in any version of the group.
func (o Object) is(group string, kinds ...string) bool {
	return o.GroupVersionKind().Group == group && slices.Contains(kinds, o.Kind)
}

// ReadFile returns the objects in YAML or JSON. MetalLB's former config file, and
// Helm values that hold it in configInline, count as the ConfigMap that they stand for.
func ReadFile(data []byte) (objects []Object, err error) {
	if err := manifest.CheckLimits(data); err != nil {
		return nil, err
	}
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var node yaml.Node
		if err := decoder.Decode(&node); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, err
		}
		var document any
		if err := node.Decode(&document); err != nil {
			return nil, err
		}
		found, err := readDocument(document)
		if err != nil {
			return nil, fmt.Errorf("the document on line %d: %w", node.Line, err)
		}
		objects = append(objects, found...)
	}
}

func readDocument(document any) (objects []Object, err error) {
	fields, isMap := document.(map[string]any)
	items, isList := fields["items"].([]any)
	switch {
	case document == nil:
		return nil, nil
	case !isMap:
		return nil, errors.New("it is not a Kubernetes object")
	case isList:
		for _, item := range items {
			found, err := readDocument(item)
			if err != nil {
				return nil, err
			}
			objects = append(objects, found...)
		}
		return objects, nil
	case fields["configInline"] != nil:
		return readDocument(fields["configInline"])
	}
	var o Object
	o.whole, err = json.Marshal(fields)
	if fields["kind"] == nil && isMetalLBConfig(string(o.whole)) {
		return readDocument(map[string]any{
			"apiVersion": "v1", "kind": "ConfigMap", "metadata": map[string]any{"name": "config"}, "data": map[string]any{"config": string(o.whole)},
		})
	}
	if err == nil {
		err = json.Unmarshal(o.whole, &o)
	}
	if err == nil && (o.Kind == "" || o.APIVersion == "") {
		err = errors.New("it needs an apiVersion and a kind")
	}
	return []Object{o}, err
}

// source is a set of objects to read from a cluster. Secrets are not among them.
type source struct {
	group, kinds string
	options      []client.ListOption
}

var sources = []source{
	{metalLBGroup, "IPAddressPool AddressPool BGPPeer BGPAdvertisement L2Advertisement BFDProfile Community", nil},
	{ciliumGroup, "CiliumLoadBalancerIPPool CiliumBGPPeeringPolicy CiliumBGPClusterConfig CiliumBGPPeerConfig CiliumBGPAdvertisement " +
		"CiliumBGPNodeConfigOverride CiliumL2AnnouncementPolicy", nil},
	{v1alpha1.GroupVersion.Group, "AddressPool BGPPeer VIPAdvertisement BGPNodeState", nil},
	{"", "Service Namespace Node", nil},
	{"networking.k8s.io", "ServiceCIDR", nil},
	{"apps", "DaemonSet", nil},
	{"", "Pod", []client.ListOption{client.InNamespace(metav1.NamespaceSystem)}},
	// The names that MetalLB, its chart, Cilium's first BGP and kube-vip give their ConfigMap.
	{"", "ConfigMap", []client.ListOption{client.MatchingFields{"metadata.name": "config"}}},
	{"", "ConfigMap", []client.ListOption{client.MatchingFields{"metadata.name": "metallb"}}},
	{"", "ConfigMap", []client.ListOption{client.MatchingFields{"metadata.name": "bgp-config"}}},
	{"", "ConfigMap", []client.ListOption{client.MatchingFields{"metadata.name": kubeVIPConfigMap}}},
}

// known reports whether o is of a kind that bears on a move.
func (o Object) known() bool {
	return slices.ContainsFunc(sources, func(s source) bool { return o.is(s.group, strings.Fields(s.kinds)...) })
}

// ReadCluster returns the objects that bear on a move, in whichever version the cluster prefers.
func ReadCluster(ctx context.Context, c client.Client) (objects []Object, err error) {
	for _, s := range sources {
		for kind := range strings.FieldsSeq(s.kinds) {
			mapping, err := c.RESTMapper().RESTMapping(schema.GroupKind{Group: s.group, Kind: kind})
			if meta.IsNoMatchError(err) {
				continue
			} else if err != nil {
				return nil, err
			}
			var list unstructured.UnstructuredList
			list.SetGroupVersionKind(mapping.GroupVersionKind)
			if err := c.List(ctx, &list, s.options...); err != nil {
				return nil, err
			}
			found, err := readDocument(list.UnstructuredContent())
			if err != nil {
				return nil, err
			}
			objects = append(objects, found...)
		}
	}
	return objects, nil
}
