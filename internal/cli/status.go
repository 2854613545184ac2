package cli

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/nodeapi/control"
)

func newStatus() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show the sessions and VIPs of the cluster, or of this node",
		Example: `  anyvip status
  anyvip status --watch
  anyvip status --state-dir /var/lib/anyvip -o json`,
		Args: cobra.NoArgs,
	}
	cmd.AddCommand(newStatusHosts())
	output := addOutputFlag(cmd)
	cluster := addClusterFlags(cmd)
	stateDir := addStateDirFlag(cmd)
	watch := cmd.Flags().BoolP("watch", "w", false, "go on showing each change")
	show := func() error {
		if *stateDir == "" {
			return clusterStatus(cmd, cluster, output)
		}
		status, err := control.Status(cmd.Context(), *stateDir)
		if err != nil {
			return err
		}
		return output.print(cmd, status, func(w io.Writer) { printNode(w, status) })
	}
	cmd.RunE = func(*cobra.Command, []string) error {
		switch {
		case !*watch:
			return show()
		case *stateDir == "":
			return output.watch(cmd, 2*time.Second, show)
		}
		return output.watch(cmd, 250*time.Millisecond, show)
	}
	return cmd
}

func printNode(w io.Writer, status v1alpha1.NodeStatus) {
	fmt.Fprintf(w, "Node %s, agent %s\n\n", status.Node, status.Version)
	row(w, "PEER", "ADDRESS", "LINK", "AS", "STATE", "BFD", "FROM", "FOR", "REASON")
	for _, s := range status.Sessions {
		asn := strings.TrimPrefix(fmt.Sprint(s.PeerASN), "0") // 0 means unknown, and prints as a dash.
		row(w, s.Peer, s.Address, s.Interface, asn, s.State, s.BFD, s.From, age(s.Since), because(s.Reason, s.Message))
	}
	fmt.Fprintln(w)
	row(w, "VIP", "ADDRESS", "STATE", "PEERS", "FROM", "FOR", "REASON")
	for _, v := range status.VIPs {
		state := string(v.State)
		if v.Rank > 0 {
			state += fmt.Sprintf(" (rank %d)", v.Rank)
		}
		if v.Owner != "" {
			state += " (owner " + v.Owner + ")"
		}
		if v.PassesTo != nil {
			state += " (passing to " + strings.Join(v.PassesTo, ",") + ")"
		}
		row(w, v.Advertisement, v.Address, state, strings.Join(v.Peers, ","), v.From, age(v.Since), because(v.Reason, v.Message))
	}
	printChecks(w, status.VIPs)
	printSiblings(w, status.Siblings)
	for _, p := range status.Problems {
		fmt.Fprintf(w, "\nProblem: %s\n", strings.TrimSpace(p.Kind+" "+p.Name+" "+because(p.Reason, p.Message)))
	}
}

func printChecks(w io.Writer, vips []v1alpha1.VIPStatus) {
	shown := map[string]bool{}
	for _, v := range vips {
		if len(v.Checks) == 0 || shown[v.Advertisement] {
			continue
		}
		if len(shown) == 0 {
			fmt.Fprintln(w)
			row(w, "VIP", "CHECK", "LAST RESULT")
		}
		shown[v.Advertisement] = true
		for _, c := range v.Checks {
			row(w, v.Advertisement, c.Target, cmp.Or(because(c.Reason, c.Message), "passing"))
		}
	}
}

func printSiblings(w io.Writer, siblings v1alpha1.SiblingsStatus) {
	if len(siblings.Nodes) > 0 {
		fmt.Fprintln(w)
		row(w, "SIBLING", "ADDRESS", "ANNOUNCES", "REASON")
	}
	for _, s := range siblings.Nodes {
		row(w, s.Name, s.Address, fmt.Sprintf("%d/%d", s.Announced, s.Shared), because(s.Reason, s.Message))
	}
	if siblings.Reason != "" {
		fmt.Fprintf(w, "\nSiblings: %s\n", because(siblings.Reason, siblings.Message))
	}
}

func because(reason v1alpha1.Reason, message string) string {
	if reason == "" {
		return ""
	}
	return string(reason) + ": " + message
}

func age(since metav1.Time) string {
	if since.IsZero() {
		return ""
	}
	return duration.HumanDuration(time.Since(since.Time))
}
