package spec

import (
	"errors"
	"fmt"
	"math"
	"net/netip"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"anyvip.dev/anyvip/api/v1alpha1"
)

// NodeValue names a label or an annotation of the Node. The zero value names neither.
type NodeValue v1alpha1.NodeValue

// IsSet reports whether v names anything.
func (v NodeValue) IsSet() bool { return v != NodeValue{} }

func (v NodeValue) String() string {
	if v.Label != "" {
		return "label " + v.Label
	}
	return "annotation " + v.Annotation
}

func (p *parser) nodeValue(path *field.Path, v *v1alpha1.NodeValue) NodeValue {
	if v == nil {
		return NodeValue{}
	}
	p.exactlyOne(path, "label and annotation", v.Label != "", v.Annotation != "")
	checkKey := func(name, key string) {
		if key != "" && len(validation.IsQualifiedName(key)) > 0 {
			p.invalid(path.Child(name), key, "must be a key such as example.com/asn")
		}
	}
	checkKey("label", v.Label)
	checkKey("annotation", strings.ToLower(v.Annotation)) // Kubernetes allows these keys any case.
	return NodeValue(*v)
}

// ForNode returns the peer with one node's own AS number and router ID. The function
// lookUp returns the node's value of a label or an annotation, or "" if it has none.
func (p Peer) ForNode(lookUp func(NodeValue) string) (Peer, error) {
	if text := lookUp(p.LocalASNFrom); text != "" {
		asn, ok := parseASN(text)
		if !ok {
			return p, fmt.Errorf("the node's %v is %q, which is not a usable AS number", p.LocalASNFrom, text)
		}
		p.LocalASN = asn
	}
	if text := lookUp(p.RouterIDFrom); text != "" {
		id, ok := parseRouterID(text)
		if !ok {
			return p, fmt.Errorf("the node's %v is %q, but a router ID is an IPv4 address other than 0.0.0.0", p.RouterIDFrom, text)
		}
		p.RouterID = id
	}
	switch {
	case p.LocalASNFrom.IsSet() && p.LocalASN == 0:
		return p, fmt.Errorf("the node has no %v, and the BGPPeer has no localASN", p.LocalASNFrom)
	case p.IBGP() && p.PrependASN == p.LocalASN:
		return p, fmt.Errorf("the node's %v is AS %d, which over iBGP must differ from prependASN", p.LocalASNFrom, p.LocalASN)
	}
	return p, nil
}

// parseASN reads both notations of RFC 5396: 4200000001 and 64086.59905.
func parseASN(text string) (uint32, bool) {
	asn, err := strconv.ParseUint(text, 10, 32)
	if highText, lowText, dotted := strings.Cut(text, "."); dotted {
		high, highErr := strconv.ParseUint(highText, 10, 16)
		low, lowErr := strconv.ParseUint(lowText, 10, 16)
		asn, err = high<<16|low, errors.Join(highErr, lowErr)
	}
	return uint32(asn), err == nil && asn != 0 && asn != asTrans && asn != math.MaxUint32
}

func parseRouterID(text string) (netip.Addr, bool) {
	id, err := netip.ParseAddr(text)
	return id, err == nil && id.Is4() && !id.IsUnspecified()
}
