// Package inventory relates Metal3's hosts to Nodes, switches and BGP sessions.
// Only Load and LoadHosts call the API.
package inventory

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	bmo "github.com/metal3-io/baremetal-operator/apis/metal3.io/v1alpha1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"anyvip.dev/anyvip/api/v1alpha1"
)

// Host is a BareMetalHost with what inspection found.
type Host struct {
	*bmo.BareMetalHost
	// Hardware is nil before inspection.
	Hardware *bmo.HardwareDetails
}

// Hosts joins hosts with their HardwareData, and sorts them by namespace and name.
func Hosts(hosts []bmo.BareMetalHost, data []bmo.HardwareData) []Host {
	inspected := make(map[types.NamespacedName]*bmo.HardwareDetails, len(data))
	for _, d := range data {
		inspected[types.NamespacedName{Namespace: d.Namespace, Name: d.Name}] = d.Spec.HardwareDetails
	}
	out := make([]Host, len(hosts))
	for i := range hosts {
		out[i].BareMetalHost = &hosts[i]
		out[i].Hardware = cmp.Or(inspected[out[i].Key()], hosts[i].Status.HardwareDetails)
	}
	slices.SortFunc(out, func(a, b Host) int {
		return cmp.Or(strings.Compare(a.Namespace, b.Namespace), strings.Compare(a.Name, b.Name))
	})
	return out
}

// Key is the host's namespace and name.
func (h Host) Key() types.NamespacedName {
	return types.NamespacedName{Namespace: h.Namespace, Name: h.Name}
}

// NIC is a network card and, if LLDP saw one, the switch port it is cabled to.
type NIC struct {
	Name   string `json:"name"`
	MAC    string `json:"mac"`
	Switch string `json:"switch,omitempty"`
	Port   string `json:"port,omitempty"`
}

// NICs lists each card once, by name. Inspection repeats a card for each of its
// addresses, and for each VLAN on it.
func (h Host) NICs() []NIC {
	if h.Hardware == nil {
		return nil
	}
	var nics []NIC
	for _, n := range h.Hardware.NIC {
		nic := NIC{Name: n.Name, MAC: strings.ToLower(n.MAC)}
		if n.LLDP != nil {
			nic.Port = n.LLDP.PortID
			nic.Switch = cmp.Or(switchName(n.LLDP.SwitchSystemName), switchName(n.LLDP.SwitchID))
		}
		nics = append(nics, nic)
	}
	slices.SortStableFunc(nics, func(a, b NIC) int { return strings.Compare(a.Name, b.Name) })
	seen := map[string]bool{"": true}
	return slices.DeleteFunc(nics, func(n NIC) bool {
		repeated := seen[n.MAC]
		seen[n.MAC] = true
		return repeated
	})
}

var notInLabel = regexp.MustCompile(`[^A-Za-z0-9._-]+`)

// switchName makes a switch's own text fit to be the name in a label's key.
func switchName(s string) string {
	name := strings.Trim(notInLabel.ReplaceAllString(s, "-"), "._-")
	if len(name) > validation.LabelValueMaxLength {
		sum := sha256.Sum256([]byte(s))
		name = fmt.Sprintf("%.54s-%x", name, sum[:4])
	}
	return name
}

// Switches names, in order, the switches in the host's own labels or, if there
// are none, those that LLDP saw.
func (h Host) Switches() []string {
	names := labelledSwitches(h.Labels)
	if len(names) == 0 {
		for _, n := range h.NICs() {
			if n.Switch != "" {
				names = append(names, n.Switch)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func labelledSwitches(l map[string]string) []string {
	var names []string
	for key := range l {
		if name, ok := strings.CutPrefix(key, v1alpha1.SwitchLabelPrefix); ok {
			names = append(names, name)
		}
	}
	return names
}

// WithSwitches returns a copy of l whose switch labels are the host's. If the
// host's are unknown it keeps those of l, since sessions may depend on them.
func (h Host) WithSwitches(l map[string]string) labels.Set {
	out := labels.Set{}
	maps.Copy(out, l)
	switches := h.Switches()
	if len(switches) == 0 {
		return out
	}
	for _, name := range labelledSwitches(l) {
		delete(out, v1alpha1.SwitchLabelPrefix+name)
	}
	for _, name := range switches {
		out[v1alpha1.SwitchLabelPrefix+name] = ""
	}
	return out
}

// Unmanaged reports whether Metal3 has been told to leave the host alone.
func (h Host) Unmanaged() bool {
	_, paused := h.Annotations[bmo.PausedAnnotation]
	_, detached := h.Annotations[bmo.DetachedAnnotation]
	return paused || detached
}
