package preflight

import (
	"cmp"
	"slices"
	"time"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/agent/decide"
	"anyvip.dev/anyvip/internal/agent/siblings"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/internal/spec"
)

// portTimeout is how long other nodes' agents get to answer.
const portTimeout = time.Second

// siblingFindings tests whether other nodes can reach the siblings' ports on this host. If an agent
// runs here, it has the ports, and its status counts.
func siblingFindings(config spec.Config, node decide.Node, host decide.Host, sessions []decide.Session, vips []decide.VIP, agent *v1alpha1.NodeStatus) []Finding {
	finding := func(result Result, why reason.Why) Finding {
		return Finding{Result: result, Kind: "Secret", Name: v1alpha1.SiblingSecret, Reason: why.Reason, Message: why.Message}
	}
	parsed, err := spec.ParseSiblings(config.Secrets[v1alpha1.SiblingSecret])
	own := decide.Membership{
		Name: node.Name, Keys: parsed.Keys, Seeds: parsed.Addresses,
		Addresses: decide.OwnAddresses(node, &host, decide.Uplinks(&host, sessions)),
	}
	for _, v := range vips {
		own.VIPs = append(own.VIPs, v.Address)
	}
	switch {
	case len(vips) == 0 || len(own.Addresses) == 0:
		return nil
	case err != nil && slices.ContainsFunc(vips, func(v decide.VIP) bool { return needsOwner(v, host) }):
		return []Finding{finding(Warning, reason.Because(reason.NoSiblingKey,
			"the nodes must agree on each VIP's owner, and the config has no key for that: add one with anyvip add-key, unless the operator will run here"))}
	case err != nil:
		return []Finding{finding(Skipped, reason.Because(reason.NoSiblingKey, "the config has no key for siblings: add one with anyvip add-key, unless the operator will run here"))}
	case agent != nil:
		var findings []Finding
		if status := agent.Siblings; reason.IsFault(status.Reason) {
			findings = append(findings, finding(Warning, reason.Because(status.Reason, "the running agent says: %s", status.Message)))
		}
		for _, s := range agent.Siblings.Nodes {
			if s.Reason != "" {
				findings = append(findings, finding(Warning, reason.Because(s.Reason, "the running agent says of %s: %s", s.Name, s.Message)))
			}
		}
		return findings
	}
	return []Finding{finding(judgePorts(siblings.TestPorts(own, portTimeout)))}
}

func judgePorts(test siblings.PortTest, err error) (Result, reason.Why) {
	other := cmp.Or(test.MessagePort, test.TunnelPort)
	switch {
	case err != nil:
		return Warning, reason.Because(reason.PassingFailed, "%v", err)
	case other == "":
		return Skipped, reason.Because(reason.NoSiblingAnswers, "no agent answers: none runs yet, or UDP ports %d and %d are both filtered",
			v1alpha1.SiblingMessagePort, v1alpha1.SiblingTunnelPort)
	case test.MessagePort == "":
		return Warning, reason.Because(reason.SiblingPortFiltered, "%s cannot reach UDP port %d of this host", other, v1alpha1.SiblingMessagePort)
	case test.TunnelPort == "":
		return Warning, reason.Because(reason.SiblingTunnelFiltered, "%s cannot reach UDP port %d of this host", other, v1alpha1.SiblingTunnelPort)
	}
	return OK, reason.Because("", "%s reaches both ports of this host", other)
}
