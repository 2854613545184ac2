// Package preflight tries a configuration on a host before the agent is installed. It announces
// nothing and changes nothing.
package preflight

import (
	"context"
	"fmt"
	"slices"
	"time"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/agent/decide"
	"anyvip.dev/anyvip/internal/agent/hostnet"
	"anyvip.dev/anyvip/internal/nodeapi/control"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/internal/spec"
)

// Result grades a Finding.
type Result string

// The results. Warning works, but less well than it could.
const (
	OK      Result = "ok"
	Skipped Result = "skipped"
	Warning Result = "warning"
	Error   Result = "error"
)

// Finding is one thing learned about a BGPPeer or a VIPAdvertisement.
type Finding struct {
	Result  Result          `json:"result"`
	Kind    string          `json:"kind"`
	Name    string          `json:"name,omitempty"`
	Address string          `json:"address,omitempty"`
	Reason  v1alpha1.Reason `json:"reason,omitempty"`
	Message string          `json:"message"`
}

// Options say who the host is and how to judge it.
type Options struct {
	Node decide.Node
	// StateDir is where a running agent would be.
	StateDir string
	// Timeout is how long peers get to bring up all that the configuration asks for.
	Timeout time.Duration
	// Joining expects other nodes to be serving the VIPs already.
	Joining bool
}

// Run returns the findings on each peer, then those on each VIP, and then on the siblings' ports.
func Run(ctx context.Context, config spec.Config, o Options) ([]Finding, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	watcher, err := hostnet.Watch(ctx, func() {})
	if err != nil {
		return nil, fmt.Errorf("reading the host's network: %w", err)
	}
	agent, err := control.Status(ctx, o.StateDir)
	var running *v1alpha1.NodeStatus
	if err == nil {
		running, o.Joining = &agent, true
	}

	trials := try(ctx, config, o, watcher, agent.Sessions)
	host := *watcher.Host()
	var sessions []decide.Session
	for _, t := range trials {
		sessions = append(sessions, t.Session)
	}
	vips := decide.VIPs(config.Advertisements, o.Node, host, sessions)

	var findings []Finding
	for _, t := range trials {
		findings = append(findings, t.findings(host, sessions, vips)...)
	}
	findings = append(findings, unused(config.Peers, sessions, o.Node)...)
	if len(sessions) == 0 && !worksWithoutPeers(config, o.Node, host, vips) {
		findings = append(findings, peerFinding(decide.Session{}, Error,
			reason.Because(reason.NoPeer, "no BGPPeer applies to this host, which has %s; only addresses in those subnets need none", host.Subnets())))
	}
	findings = append(findings, vipFindings(ctx, vips, host, sessions, config.Secrets, o.Joining)...)
	return append(findings, siblingFindings(config, o.Node, host, sessions, vips, running)...), ctx.Err()
}

// unused explains the peers that do not apply to this host.
func unused(peers []spec.Peer, sessions []decide.Session, node decide.Node) (findings []Finding) {
	for _, p := range peers {
		if slices.ContainsFunc(sessions, func(s decide.Session) bool { return s.Peer.Name == p.Name }) {
			continue
		}
		why := reason.Because(reason.NotSelected, "no link or address of this host fits it")
		if !p.Nodes.Matches(node.Labels) {
			why.Message = fmt.Sprintf("--node-labels does not match the nodeSelector %q", p.Nodes)
		}
		findings = append(findings, peerFinding(decide.Session{Peer: p, Remote: p.Address}, Skipped, why))
	}
	return findings
}

func peerFinding(s decide.Session, result Result, why reason.Why) Finding {
	address, _ := s.Remote.MarshalText() // empty if unknown
	return Finding{Result: result, Kind: "BGPPeer", Name: s.Peer.Name, Address: string(address), Reason: why.Reason, Message: why.Message}
}
