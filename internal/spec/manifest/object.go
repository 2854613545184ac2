package manifest

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"strings"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/spec"
)

// object is one resource on its way from YAML to a typed value.
type object struct {
	*loader
	file   string
	node   *yaml.Node
	id     string         // "Kind/name"
	lines  map[string]int // by field path
	failed bool
}

func (l *loader) object(file string, node *yaml.Node, value any) {
	o := &object{loader: l, file: file, node: node, lines: map[string]int{}}
	fields, _ := value.(map[string]any)
	kind, _ := fields["kind"].(string)
	meta, _ := fields["metadata"].(map[string]any)
	o.id = kind
	if meta["name"] != nil {
		o.id = fmt.Sprintf("%s/%v", kind, meta["name"])
	}
	delete(fields, "status") // as "kubectl get -o yaml" prints it
	if l.wholeCluster && o.passOver(kind, fields) {
		return
	}
	l.count++
	if l.count > maxObjects {
		o.fail(node.Line, "", "there are more objects than the limit of %d", maxObjects)
		return
	}

	switch kind {
	case v1alpha1.KindBGPPeer:
		o.peer(fields)
	case v1alpha1.KindVIPAdvertisement:
		o.advertisement(fields)
	case v1alpha1.KindAddressPool:
		o.pool(fields)
	case "Secret":
		o.secret(fields)
	case "List", "BGPPeerList", "VIPAdvertisementList", "AddressPoolList", "SecretList":
		o.list(fields)
	case "":
		o.fail(node.Line, "", "is not a resource: it needs apiVersion, kind and metadata at its top level")
	default:
		o.fail(child(node, "kind").Line, "kind", "must be BGPPeer, VIPAdvertisement, AddressPool, Secret or List")
	}
}

func (o *object) fail(line int, path, format string, args ...any) {
	o.failed = true
	if len(o.errs) <= maxErrors {
		o.errs = append(o.errs, Error{File: o.file, Line: line, Object: brief(o.id), Field: brief(path), Cause: brief(fmt.Sprintf(format, args...))})
	}
}

// brief cuts short what may quote a value of any length.
func brief(text string) string { return fmt.Sprintf("%.1000s", text) }

// line finds a field or, if it is missing, its nearest parent.
func (o *object) line(path string) int {
	for path != "" {
		if line, ok := o.lines[path]; ok {
			return line
		}
		path = path[:max(0, strings.LastIndexAny(path, ".["))]
	}
	return o.node.Line
}

// decode fills into from fields, and reports whether that went without fault.
func (o *object) decode(fields map[string]any, apiVersion string, into any) bool {
	o.checkShape(o.node, reflect.TypeOf(into), "")
	if fields["apiVersion"] != apiVersion {
		o.fail(o.line("apiVersion"), "apiVersion", "must be %s", apiVersion)
	}
	if o.failed {
		return false
	}
	data, err := json.Marshal(fields)
	if err == nil {
		err = json.Unmarshal(data, into)
	}
	if err != nil {
		o.fail(o.node.Line, "", "%v", err)
	}
	return !o.failed
}

// accept records errs, and reports whether the object is valid and the first of its name.
func (o *object) accept(errs field.ErrorList) bool {
	for _, err := range errs {
		o.fail(o.line(err.Field), err.Field, "%s", err.ErrorBody())
	}
	if !o.failed {
		o.claim(o.id, "metadata.name", "is already defined")
	}
	return !o.failed
}

// claim fails the field at path if key has been claimed before.
func (o *object) claim(key, path, cause string) {
	if where, ok := o.seen[key]; ok {
		o.fail(o.line(path), path, "%s at %s:%d", cause, where.File, where.Line)
		o.faulty[where.File] = true
		return
	}
	o.seen[key] = Error{File: o.file, Line: o.line(path)}
}

func (o *object) peer(fields map[string]any) {
	var obj v1alpha1.BGPPeer
	if !o.decode(fields, v1alpha1.GroupVersion.String(), &obj) {
		return
	}
	obj.Generation = 0
	peer, errs := spec.ParsePeer(&obj)
	if o.accept(append(errs, o.tally.Peer()...)) {
		o.objects.Peers = append(o.objects.Peers, obj)
		o.objects.Config.Peers = append(o.objects.Config.Peers, peer)
	}
}

func (o *object) advertisement(fields map[string]any) {
	var obj v1alpha1.VIPAdvertisement
	if !o.decode(fields, v1alpha1.GroupVersion.String(), &obj) {
		return
	}
	obj.Generation = 0
	adv, errs := spec.ParseAdvertisement(&obj)
	if !o.accept(append(errs, o.tally.Advertisement(adv)...)) {
		return
	}
	for i, addr := range adv.Addresses {
		o.claim(addr.String()+" on "+adv.Nodes.String(), fmt.Sprintf("spec.addresses[%d]", i),
			addr.String()+" is already announced from the same nodes")
	}
	o.objects.Advertisements = append(o.objects.Advertisements, obj)
	o.objects.Config.Advertisements = append(o.objects.Config.Advertisements, adv)
}

func (o *object) pool(fields map[string]any) {
	var obj v1alpha1.AddressPool
	if !o.decode(fields, v1alpha1.GroupVersion.String(), &obj) {
		return
	}
	pool, errs := spec.ParsePool(&obj)
	if !o.accept(append(errs, o.tally.Pool()...)) {
		return
	}
	for _, other := range o.objects.Config.Pools {
		if pool.Overlaps(other) {
			o.fail(o.line("spec.cidrs"), "spec.cidrs", "overlaps AddressPool %s", other.Name)
		}
	}
	o.objects.Pools = append(o.objects.Pools, obj)
	o.objects.Config.Pools = append(o.objects.Config.Pools, pool)
}

func (o *object) secret(fields map[string]any) {
	var obj corev1.Secret
	if !o.decode(fields, "v1", &obj) {
		return
	}
	if obj.Name == "" {
		o.fail(o.line("metadata"), "metadata.name", "Required value")
	}
	if !o.accept(nil) {
		return
	}
	data := map[string][]byte{}
	maps.Copy(data, obj.Data)
	for key, value := range obj.StringData {
		data[key] = []byte(value)
	}
	if obj.Name == v1alpha1.SiblingSecret {
		if _, err := spec.ParseSiblings(data); err != nil {
			o.fail(o.line("metadata"), "", "%v", err)
		}
	}
	o.objects.Secrets = append(o.objects.Secrets, obj)
	o.objects.Config.Secrets[obj.Name] = data
}

func (o *object) list(fields map[string]any) {
	items, ok := fields["items"].([]any)
	if !ok {
		o.fail(o.node.Line, "items", "must be a list")
		return
	}
	for i, node := range child(o.node, "items").Content {
		if !o.full() {
			o.object(o.file, node, items[i])
		}
	}
}
