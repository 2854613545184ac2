package cli

import (
	"errors"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/clusterstatus"
	"anyvip.dev/anyvip/internal/nodeapi/control"
	"anyvip.dev/anyvip/internal/reason"
)

// explanation is what why says of one VIPAdvertisement.
type explanation struct {
	Advertisement string                `json:"advertisement"`
	Summary       string                `json:"summary"`
	Nodes         []clusterstatus.Entry `json:"nodes"`
	Causes        []cause               `json:"causes,omitempty"`
	Advice        advice                `json:"advice,omitempty"`
}

// cause is a fault that bears on a VIP: a refused edit, or a session that is down.
type cause struct {
	Node    string          `json:"node"`
	Object  string          `json:"object"`
	Reason  v1alpha1.Reason `json:"reason"`
	Message string          `json:"message"`
}

func newWhy() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "why VIP",
		Short: "Explain why each node does or does not announce a VIP",
		Long:  "Explain why each node does or does not announce a VIP, and what to do about it.\nVIP is an address, the name of a VIPAdvertisement, or service/NAMESPACE/NAME.",
		Example: `  anyvip why 10.200.0.1
  anyvip why api --node master-2
  anyvip why service/shop/web
  anyvip why api --state-dir /var/lib/anyvip`,
		Args: cobra.ExactArgs(1),
	}
	flags, output := addClusterFlags(cmd), addOutputFlag(cmd)
	node := cmd.Flags().String("node", "", "explain only this node")
	cmd.ValidArgsFunction = flags.completeVIPs
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("node", flags.completeNodes))
	stateDir := addStateDirFlag(cmd)
	read := func() (clusterstatus.Cluster, error) {
		if *stateDir != "" {
			report, err := control.Status(cmd.Context(), *stateDir)
			return clusterstatus.OfNode(report).Summarize(), err
		}
		c, _, err := flags.overview(cmd)
		return c, err
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if isService(args[0]) {
			if *stateDir != "" {
				return errors.New("only the cluster can explain a Service: leave out --state-dir")
			}
			return whyService(cmd, flags, output, args[0], *node)
		}
		c, err := read()
		if err != nil {
			return err
		}
		all, err := explain(c, args[0], *node)
		if err != nil {
			return err
		}
		return output.print(cmd, all, func(w io.Writer) {
			for i, e := range all {
				if i > 0 {
					fmt.Fprintln(w)
				}
				e.print(w)
			}
		})
	}
	return cmd
}

func explain(c clusterstatus.Cluster, vip, node string) ([]explanation, error) {
	if node != "" {
		if _, err := c.Node(node); err != nil {
			return nil, err
		}
	}
	address, _ := netip.ParseAddr(vip)
	isVIP := func(s string) bool {
		a, err := netip.ParseAddr(s)
		return err == nil && a == address
	}
	var all []explanation
	var known []string
	for _, o := range c.Advertisements {
		known = append(known, fmt.Sprintf("%s (%s)", o.Name, strings.Join(o.Addresses, ", ")))
		if o.Name != vip && !slices.ContainsFunc(o.Addresses, isVIP) {
			continue
		}
		e := explanation{Advertisement: o.Name, Summary: o.Summary, Advice: advice{}}
		e.Nodes = slices.DeleteFunc(slices.Clone(o.Entries), func(x clusterstatus.Entry) bool {
			otherNode := node != "" && x.Node != node
			otherAddress := o.Name != vip && x.Address != "" && !isVIP(x.Address)
			return otherNode || otherAddress
		})
		e.findCauses(o, c.Peers)
		if o.Ready.Reason == reason.NoNodes {
			e.Advice.add(o.Ready.Reason)
		}
		for _, x := range e.Causes {
			e.Advice.add(x.Reason)
		}
		for _, x := range e.Nodes {
			if x.Reason != reason.NotSelected || node != "" {
				e.Advice.add(x.Reason)
			}
		}
		all = append(all, e)
	}
	if len(known) == 0 {
		return nil, fmt.Errorf("there is no VIPAdvertisement, so nothing announces %s", vip)
	} else if len(all) == 0 {
		return nil, fmt.Errorf("no VIPAdvertisement has the name or address %s; there are: %s", vip, strings.Join(known, ", "))
	}
	return all, nil
}

func (e *explanation) findCauses(o clusterstatus.Object, peers []clusterstatus.Object) {
	selected := map[string]bool{}
	for _, x := range e.Nodes {
		selected[x.Node] = x.Reason != reason.NotSelected
	}
	add := func(object string, entries []clusterstatus.Entry) {
		for _, x := range entries {
			if selected[x.Node] && x.Reason != "" && x.State != clusterstatus.StateUnknown {
				e.Causes = append(e.Causes, cause{x.Node, object, x.Reason, x.Message})
			}
		}
	}
	add("VIPAdvertisement "+o.Name, o.Refusals)
	for _, p := range peers {
		add("BGPPeer "+p.Name, slices.Concat(p.Refusals, p.Entries))
	}
}

func (e explanation) print(w io.Writer) {
	fmt.Fprintf(w, "VIPAdvertisement %s: %s\n\n", e.Advertisement, e.Summary)
	var notSelected []clusterstatus.Entry
	header := true
	for _, x := range e.Nodes {
		if x.Reason == reason.NotSelected {
			notSelected = append(notSelected, x)
			continue
		}
		if header {
			header = false
			row(w, "NODE", "ADDRESS", "STATE", "REASON", "WHY")
		}
		row(w, x.Node, x.Address, x.State, x.Reason, inWords(x))
	}
	for _, g := range clusterstatus.GroupByReason(notSelected) {
		fmt.Fprintf(w, "Not selected: %s\n", g.Names())
	}
	if len(e.Causes) > 0 {
		fmt.Fprintln(w)
		row(w, "NODE", "OBJECT", "REASON", "WHY")
		for _, x := range e.Causes {
			row(w, x.Node, x.Object, x.Reason, x.Message)
		}
	}
	e.Advice.print(w)
}

func inWords(x clusterstatus.Entry) string {
	words := x.Message
	if x.Up() && words == "" {
		words = "healthy, and announced to " + strings.Join(x.Peers, " and ")
		if x.Rank > 0 {
			words += fmt.Sprintf(" as a standby of rank %d", x.Rank)
		}
	}
	if x.Outdated {
		words += " (under an earlier version of the object)"
	}
	return words
}
