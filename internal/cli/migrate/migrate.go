// Package migrate translates the configuration of MetalLB, kube-vip or Cilium into anyvip's,
// and works out what a move would do to each Service. It changes nothing.
package migrate

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	strictjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/ipam"
	"anyvip.dev/anyvip/internal/spec"
)

// Plan is what a move takes, and what it would do.
type Plan struct {
	Secrets        []corev1.Secret             `json:"secrets,omitempty"`
	Peers          []v1alpha1.BGPPeer          `json:"bgpPeers,omitempty"`
	Pools          []v1alpha1.AddressPool      `json:"addressPools,omitempty"`
	Advertisements []v1alpha1.VIPAdvertisement `json:"vipAdvertisements,omitempty"`
	// Notes list what anyvip's resources do not express, and what is left for a person to do.
	Notes []Note `json:"notes,omitempty"`
	// ManagerFlags make the manager serve the Services.
	ManagerFlags []string  `json:"managerFlags,omitempty"`
	Services     []Outcome `json:"services,omitempty"`
}

// Note is about one object.
type Note struct {
	Object string `json:"object"`
	Text   string `json:"text"`
}

// translation is a Plan in the making.
type translation struct {
	Plan
	objects []Object
	// namespace is where anyvip reads Secrets.
	namespace string
	// found is true once an object of one of the products has been seen.
	found bool
	errs  []error
}

// Translate makes the plan for some objects. Namespace is where anyvip is installed.
func Translate(objects []Object, namespace string) (*Plan, error) {
	t := &translation{objects: objects, namespace: namespace}
	t.metalLB()
	t.cilium()
	t.kubeVIP()
	if !t.found && t.errs == nil {
		return nil, errors.New("found no configuration of MetalLB, kube-vip or Cilium")
	}
	for _, o := range objects {
		if !o.known() {
			t.note(o.APIVersion+" "+o.Kind, "objects of this kind are passed over")
		}
	}
	t.nameAllPools()
	t.dropInvalid()
	t.noteCompetingAdvertisements()
	t.predict()
	return &t.Plan, errors.Join(t.errs...)
}

// Manifests returns anyvip's resources as YAML.
func (p *Plan) Manifests() (string, error) {
	var documents []string
	var errs []error
	for _, list := range []any{p.Secrets, p.Peers, p.Pools, p.Advertisements} {
		for _, obj := range reflect.ValueOf(list).Seq2() {
			text, err := yaml.Marshal(obj.Interface())
			documents, errs = append(documents, string(text)), append(errs, err)
		}
	}
	return strings.Join(documents, "---\n"), errors.Join(errs...)
}

func (t *translation) note(object any, format string, args ...any) {
	if n := (Note{fmt.Sprint(object), fmt.Sprintf(format, args...)}); !slices.Contains(t.Notes, n) {
		t.Notes = append(t.Notes, n)
	}
}

// unexpressed notes a setting, if it is set.
func (t *translation) unexpressed(object any, set bool, setting string) {
	if set {
		t.note(object, "%s is not carried over", setting)
	}
}

// decode reads JSON into a type that has only the fields which are translated, and notes each other field.
func (t *translation) decode(object any, data []byte, into any) {
	t.found = true
	if len(data) == 0 {
		return
	}
	unknown, err := strictjson.UnmarshalStrict(data, into, strictjson.DisallowUnknownFields)
	if err != nil {
		t.errs = append(t.errs, fmt.Errorf("%v: %w", object, err))
	}
	for _, err := range unknown {
		if f, ok := errors.AsType[strictjson.FieldError](err); ok {
			t.unexpressed(object, true, f.FieldPath())
		}
	}
}

// resource is an object of one of the products, with its spec.
type resource[S any] struct {
	Object
	spec S
}

func resources[S any](t *translation, group, kind string) (all []resource[S]) {
	for _, o := range t.objects {
		if o.is(group, kind) {
			r := resource[S]{Object: o}
			t.decode(o, o.Spec, &r.spec)
			all = append(all, r)
		}
	}
	return all
}

func named[S any](all []resource[S], name string) (r resource[S], found bool) {
	if i := slices.IndexFunc(all, func(r resource[S]) bool { return r.Name == name }); i >= 0 {
		return all[i], true
	}
	return r, false
}

// typed returns the objects of a kind whose Go type is at hand.
func typed[T any](t *translation, group, kind string) (all []T) {
	for _, o := range t.objects {
		if !o.is(group, kind) {
			continue
		}
		var obj T
		if err := json.Unmarshal(o.whole, &obj); err != nil {
			t.errs = append(t.errs, fmt.Errorf("%v: %w", o, err))
		}
		all = append(all, obj)
	}
	return all
}

// noteKind notes each object of a kind that has no translation.
func (t *translation) noteKind(group, kind, text string) {
	for _, o := range t.objects {
		if o.is(group, kind) {
			t.found = true
			t.note(o, "%s", text)
		}
	}
}

var notInName = regexp.MustCompile(`[^a-z0-9.]+`)

// validName turns any text into a name that is also a label's value.
func validName(text string) string {
	name := notInName.ReplaceAllString(strings.ToLower(text), "-")
	return strings.Trim(name[:min(len(name), 58)], "-.")
}

// freeName adds a number to a name that one of the objects has.
func freeName[T any](name string, objects []T) string {
	free := name
	for n := 2; slices.ContainsFunc(objects, func(o T) bool { return any(&o).(metav1.Object).GetName() == free }); n++ {
		free = fmt.Sprint(name, "-", n)
	}
	return free
}

func ours(kind string) metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: kind}
}

// addPool keeps the name, since Services' annotations refer to it.
func (t *translation) addPool(name string, labels map[string]string, s v1alpha1.AddressPoolSpec) {
	t.Pools = append(t.Pools, v1alpha1.AddressPool{
		TypeMeta: ours(v1alpha1.KindAddressPool), ObjectMeta: metav1.ObjectMeta{Name: freeName(name, t.Pools), Labels: labels}, Spec: s,
	})
}

// peerLabel lets an advertisement select peers by their former name, or by that of their group.
const peerLabel = "peer"

// addPeer adds a BGPPeer for each of the node selectors, of which any may match.
func (t *translation) addPeer(name, group string, s v1alpha1.BGPPeerSpec, nodes []metav1.LabelSelector) {
	for _, s.NodeSelector = range anyOf(nodes) {
		if slices.ContainsFunc(t.Peers, func(p v1alpha1.BGPPeer) bool {
			return p.Labels[peerLabel] == validName(group) && reflect.DeepEqual(p.Spec, s)
		}) {
			continue // Each node has a copy of a static pod.
		}
		meta := metav1.ObjectMeta{Name: freeName(validName(name), t.Peers), Labels: map[string]string{peerLabel: validName(group)}}
		t.Peers = append(t.Peers, v1alpha1.BGPPeer{TypeMeta: ours(v1alpha1.KindBGPPeer), ObjectMeta: meta, Spec: s})
	}
}

// peerGroups selects the peers that were added with one of the groups. With none, it selects all.
func peerGroups(groups ...string) *metav1.LabelSelector {
	if len(groups) == 0 {
		return nil
	}
	var values []string
	for _, group := range groups {
		values = append(values, validName(group))
	}
	return oneOf(peerLabel, values)
}

// addAdvertisement adds a VIPAdvertisement for each of the node selectors, of which any may match.
func (t *translation) addAdvertisement(name string, s v1alpha1.VIPAdvertisementSpec, nodes []metav1.LabelSelector) {
	for _, s.NodeSelector = range anyOf(nodes) {
		if !slices.ContainsFunc(t.Advertisements, func(a v1alpha1.VIPAdvertisement) bool { return reflect.DeepEqual(a.Spec, s) }) {
			meta := metav1.ObjectMeta{Name: freeName(validName(name), t.Advertisements)}
			t.Advertisements = append(t.Advertisements, v1alpha1.VIPAdvertisement{TypeMeta: ours(v1alpha1.KindVIPAdvertisement), ObjectMeta: meta, Spec: *s.DeepCopy()})
		}
	}
}

// inlinePassword makes a Secret of a password that stood in the configuration.
func (t *translation) inlinePassword(peer, password string) *v1alpha1.SecretKeyRef {
	if password == "" {
		return nil
	}
	i := slices.IndexFunc(t.Secrets, func(s corev1.Secret) bool { return s.StringData[passwordKey] == password })
	if i < 0 {
		i = len(t.Secrets)
		t.Secrets = append(t.Secrets, corev1.Secret{
			TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"},
			ObjectMeta: metav1.ObjectMeta{Name: freeName(validName("bgp-"+peer), t.Secrets), Namespace: t.namespace},
			StringData: map[string]string{passwordKey: password},
		})
	}
	return &v1alpha1.SecretKeyRef{Name: t.Secrets[i].Name, Key: passwordKey}
}

// passwordKey is where MetalLB and Cilium look in a Secret.
const passwordKey = "password"

// secretPassword refers to a Secret, which is never read.
func (t *translation) secretPassword(object any, name, key string) *v1alpha1.SecretKeyRef {
	if name == "" {
		return nil
	}
	t.note(object, "copy the Secret %s, with its key %s, into namespace %s", name, key, t.namespace)
	return &v1alpha1.SecretKeyRef{Name: name, Key: key}
}

func (t *translation) poolNames() (names []string) {
	for _, p := range t.Pools {
		names = append(names, p.Name)
	}
	return names
}

// nameAllPools keeps the meaning of an advertisement of all pools. To anyvip, that leaves out the pools that others name.
func (t *translation) nameAllPools() {
	if !slices.ContainsFunc(t.Advertisements, func(a v1alpha1.VIPAdvertisement) bool { return a.Spec.Services != nil && a.Spec.Services.Pools != nil }) {
		return
	}
	for _, a := range t.Advertisements {
		if a.Spec.Services != nil && a.Spec.Services.Pools == nil {
			a.Spec.Services.Pools = t.poolNames()
			t.note(a.Kind+"/"+a.Name, "it stood for all pools, and lists them now: add to it any pool that you create later")
		}
	}
}

// dropInvalid leaves out the resources that anyvip would refuse.
func (t *translation) dropInvalid() {
	t.Peers = keepValid(t, v1alpha1.KindBGPPeer, t.Peers, spec.ParsePeer)
	t.Advertisements = keepValid(t, v1alpha1.KindVIPAdvertisement, t.Advertisements, spec.ParseAdvertisement)
	_, refused := ipam.AdmitPools(t.Pools)
	t.Pools = slices.DeleteFunc(t.Pools, func(p v1alpha1.AddressPool) bool {
		why := refused[p.Name]
		if !why.OK() {
			t.note(p.Kind+"/"+p.Name, "left out: %s", why.Message)
		}
		return !why.OK()
	})
}

func keepValid[O, P any](t *translation, kind string, objects []O, parse func(*O) (P, field.ErrorList)) []O {
	return slices.DeleteFunc(objects, func(o O) bool {
		_, errs := parse(&o)
		if errs != nil {
			t.note(kind+"/"+any(&o).(metav1.Object).GetName(), "left out: %v", errs.ToAggregate())
		}
		return errs != nil
	})
}

// noteCompetingAdvertisements finds those that give one route to one peer with different attributes. The other products can merge them.
func (t *translation) noteCompetingAdvertisements() {
	for i, a := range t.Advertisements {
		for _, b := range t.Advertisements[:i] {
			x, y := a.Spec.Services, b.Spec.Services
			if x == nil || y == nil || x.Aggregate != y.Aggregate {
				continue
			}
			samePool := x.Pools == nil || slices.ContainsFunc(x.Pools, func(name string) bool { return slices.Contains(y.Pools, name) })
			samePeer := slices.ContainsFunc(t.Peers, func(p v1alpha1.BGPPeer) bool {
				return matches(a.Spec.PeerSelector, p.Labels) && matches(b.Spec.PeerSelector, p.Labels)
			})
			if samePool && samePeer && (!slices.Equal(a.Spec.Communities, b.Spec.Communities) || !reflect.DeepEqual(a.Spec.LocalPreference, b.Spec.LocalPreference)) {
				t.note(a.Kind+"/"+max(a.Name, b.Name), "where it and %s match one Service, the route has only the communities and local preference of %[1]s", min(a.Name, b.Name))
			}
		}
	}
}

// unlessZero returns nil for a setting that is left out, or has its default.
func unlessZero[T comparable](value T, defaults ...T) *T {
	if value == cmp.Or[T]() || slices.Contains(defaults, value) {
		return nil
	}
	return &value
}
