package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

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

// cause is a fault that bears on a VIP: a refused edit, a session that is down, or a sibling out of reach.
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
		Long: `Explain why each node does or does not announce a VIP, and what to do about it.

VIP is an address, the name of a VIPAdvertisement, or a Service. Name a Service as for kubectl,
with its namespace in --namespace or in the kubeconfig's context, or as service/NAMESPACE/NAME.`,
		Example: `  anyvip why 10.200.0.1
  anyvip why api --node master-2
  anyvip why -n shop svc/web
  anyvip why api --state-dir /var/lib/anyvip`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 2 && isService(args) {
				return nil
			}
			return cobra.ExactArgs(1)(cmd, args)
		},
	}
	flags, output := addClusterFlags(cmd), addOutputFlag(cmd)
	node := cmd.Flags().String("node", "", "explain only this node")
	cmd.ValidArgsFunction = flags.completeVIPs
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("node", flags.completeNodes))
	stateDir := addStateDirFlag(cmd)
	cmd.Flags().Lookup("namespace").Usage = "namespace of the Service in service/NAME; otherwise the one that anyvip is installed in"
	installedIn := cmd.Flags().String("anyvip-namespace", "", "namespace that anyvip is installed in, where --namespace is a Service's")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if !isService(args) {
			flags.namespace = cmp.Or(*installedIn, flags.namespace)
			return whyVIP(cmd, flags, output, *stateDir, args[0], *node)
		}
		if *stateDir != "" {
			return errors.New("only the cluster can explain a Service: leave out --state-dir")
		}
		name, err := serviceName(cmd, flags, args)
		if err != nil {
			return err
		}
		flags.namespace = cmp.Or(*installedIn, flags.namespace)
		e, err := whyService(cmd, flags, name, *node)
		if err != nil {
			return err
		}
		return output.print(cmd, e, e.print)
	}
	return cmd
}

// whyVIP explains an advertisement, or an address. That may be a Service's.
func whyVIP(cmd *cobra.Command, flags *clusterFlags, output *format, stateDir, vip, node string) (err error) {
	var cluster clusterstatus.Cluster
	var api client.Client
	if stateDir == "" {
		cluster, api, err = flags.overview(cmd)
	} else {
		var report v1alpha1.NodeStatus
		report, err = control.Status(cmd.Context(), stateDir)
		cluster = clusterstatus.OfNode(report).Summarize()
	}
	if err != nil {
		return err
	}
	all, notFound := explain(cluster, vip, node)
	if notFound == nil {
		return printEach(cmd, output, all)
	}
	addr, _ := netip.ParseAddr(vip)
	if api == nil || !addr.IsValid() {
		return notFound
	}
	services, err := whyServicesOn(cmd.Context(), api, cluster, addr, node)
	if len(services) == 0 {
		return cmp.Or(err, fmt.Errorf("%w; nor has any Service that address", notFound))
	}
	return printEach(cmd, output, services)
}

func printEach[E interface{ print(io.Writer) }](cmd *cobra.Command, output *format, all []E) error {
	return output.print(cmd, all, func(w io.Writer) {
		for i, e := range all {
			if i > 0 {
				fmt.Fprintln(w)
			}
			e.print(w)
		}
	})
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
		e.findCauses(o, c)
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

func (e *explanation) findCauses(o clusterstatus.Object, c clusterstatus.Cluster) {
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
	for _, p := range c.Peers {
		add("BGPPeer "+p.Name, slices.Concat(p.Refusals, p.Entries))
	}
	for _, n := range c.Nodes {
		add("siblings", n.SiblingFaults())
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
		words = "healthy, and announced"
		if x.Peers != nil {
			words += " to " + strings.Join(x.Peers, " and ")
		}
		if x.Rank > 0 {
			words += fmt.Sprintf(" as a standby of rank %d", x.Rank)
		}
	}
	if x.Owner != "" {
		words += "; the owner is " + x.Owner
	}
	if x.PassesTo != nil {
		words += "; passing new connections to " + strings.Join(x.PassesTo, ", ")
	}
	if x.Outdated {
		words += " (under an earlier version of the object)"
	}
	return words
}
