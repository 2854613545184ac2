package inventory

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/internal/spec"
)

// Report compares a host's cabling with its sessions.
type Report struct {
	Host     string   `json:"host"`
	Node     string   `json:"node,omitempty"`
	Switches []string `json:"switches,omitempty"`
	NICs     []NIC    `json:"nics,omitempty"`
	// Uplinks is how many sessions the host should have; 0 if unknown.
	Uplinks int `json:"uplinks"`
	// Sessions counts the established ones; nil until an agent has reported.
	Sessions *int `json:"sessions,omitempty"`
	// Drain is why Metal3 has the Node drained.
	Drain   string          `json:"drain,omitempty"`
	Reason  v1alpha1.Reason `json:"reason,omitempty"`
	Message string          `json:"message,omitempty"`
}

// Reports has an entry for each machine, in order.
func Reports(machines []Machine, peers []v1alpha1.BGPPeer) []Report {
	var selectors []labels.Selector
	for i := range peers {
		if p, errs := spec.ParsePeer(&peers[i]); len(errs) == 0 {
			selectors = append(selectors, switchRequirements(p.Nodes))
		}
	}
	out := make([]Report, len(machines))
	for i, m := range machines {
		out[i] = m.report(selectors)
	}
	return out
}

// switchRequirements keeps what a selector says about switches. The other labels of a
// Node that does not exist yet are unknown.
func switchRequirements(s labels.Selector) labels.Selector {
	requirements, _ := s.Requirements()
	out := labels.NewSelector()
	for _, t := range requirements {
		if strings.HasPrefix(t.Key(), v1alpha1.SwitchLabelPrefix) {
			out = out.Add(t)
		}
	}
	return out
}

func (m Machine) report(peers []labels.Selector) Report {
	r := Report{Host: m.Host.Key().String(), Switches: m.Host.Switches(), NICs: m.Host.NICs()}
	for _, name := range r.Switches {
		cables := 0
		for _, nic := range r.NICs {
			if nic.Switch == name {
				cables++
			}
		}
		r.Uplinks += max(cables, 1)
	}
	if n, err := strconv.Atoi(m.Host.Annotations[v1alpha1.UplinksAnnotation]); err == nil && n >= 0 {
		r.Uplinks = n
	}
	if m.Node != nil {
		r.Node, r.Drain = m.Node.Name, m.Node.Annotations[v1alpha1.Metal3DrainAnnotation]
	}

	// The agent knows which peers apply. Before it runs, selectors alone can tell.
	var covered bool
	if m.State != nil {
		covered = len(m.State.Sessions) > 0
		r.Sessions = new(0)
		for _, s := range m.State.Sessions {
			if s.State == v1alpha1.SessionEstablished {
				*r.Sessions++
			}
		}
	} else {
		own := m.Host.WithSwitches(nil)
		covered = len(peers) == 0 || slices.ContainsFunc(peers, func(s labels.Selector) bool { return s.Matches(own) })
	}
	switch {
	case r.Uplinks == 0:
	case !covered:
		r.Reason, r.Message = reason.NoPeerForSwitches, fmt.Sprintf("no BGPPeer applies to a host on the switches %v", r.Switches)
	case r.Sessions != nil && *r.Sessions < r.Uplinks:
		r.Reason, r.Message = reason.FewerSessions, fmt.Sprintf("%d of %d uplinks have a session", *r.Sessions, r.Uplinks)
	}
	return r
}
