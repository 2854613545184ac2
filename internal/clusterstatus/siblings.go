package clusterstatus

// SiblingFaults lists what keeps the node from passing packets to its siblings.
func (n Node) SiblingFaults() (faults []Entry) {
	if n.Reason != "" {
		return nil
	}
	siblings := n.Report.Siblings
	if siblings.Reason != "" {
		faults = append(faults, Entry{Node: n.Name, Reason: siblings.Reason, Message: siblings.Message})
	}
	for _, s := range siblings.Nodes {
		if s.Reason != "" {
			faults = append(faults, Entry{Node: n.Name, Reason: s.Reason, Message: "sibling " + s.Name + ": " + s.Message})
		}
	}
	return faults
}
