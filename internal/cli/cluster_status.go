package cli

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"anyvip.dev/anyvip/internal/clusterstatus"
	"anyvip.dev/anyvip/internal/reason"
)

// clusterStatus prints a line for each object and for each kind of fault, so that
// its length does not grow with the number of nodes.
func clusterStatus(cmd *cobra.Command, f *clusterFlags, output *format) error {
	c, _, err := f.overview(cmd)
	if err != nil {
		return err
	}
	return output.print(cmd, c, func(w io.Writer) {
		var faults []string
		list := func(kind string, objects []clusterstatus.Object) {
			if len(objects) == 0 {
				fmt.Fprintf(w, "There is no %s.\n\n", kind)
				return
			}
			row(w, strings.ToUpper(kind), "ADDRESS", "FROM", "READY", "STATUS")
			for _, o := range objects {
				from := "API"
				if o.FromFile {
					from = "file"
				}
				row(w, o.Name, strings.Join(o.Addresses, ","), from, o.Ready.Status, o.Summary)
				if o.Degraded.Status == metav1.ConditionTrue || o.Ready.Status != metav1.ConditionTrue {
					faults = append(faults, fmt.Sprintf("%s %s (%s): %s", kind, o.Name, o.Degraded.Reason, o.Degraded.Message))
				}
			}
			fmt.Fprintln(w)
		}
		list("VIPAdvertisement", c.Advertisements)
		list("BGPPeer", c.Peers)

		reporting := 0
		var problems []clusterstatus.Entry
		for _, n := range c.Nodes {
			if n.Reason != "" {
				problems = append(problems, clusterstatus.Entry{Node: n.Name, Reason: n.Reason, Message: n.Message})
				continue
			}
			reporting++
			problems = append(problems, slices.DeleteFunc(n.SiblingFaults(), func(e clusterstatus.Entry) bool { return !reason.IsFault(e.Reason) })...)
			for _, p := range n.Report.Problems {
				if p.Generation == 0 { // A problem with a generation is shown with its object, above.
					problems = append(problems, clusterstatus.Entry{Node: n.Name, Reason: p.Reason, Message: p.Message})
				}
			}
		}
		for _, g := range clusterstatus.GroupByReason(problems) {
			faults = append(faults, g.String())
		}
		fmt.Fprintf(w, "%d/%d nodes reporting\n", reporting, len(c.Nodes))
		if len(faults) > 0 {
			fmt.Fprintf(w, "\nProblems:\n  %s\n\nFor each node's reason, and what to do: anyvip why VIP\n", strings.Join(faults, "\n  "))
		}
	})
}
