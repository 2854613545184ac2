package cli

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	bmo "github.com/metal3-io/baremetal-operator/apis/metal3.io/v1alpha1"
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"

	"anyvip.dev/anyvip/internal/metal3/inventory"
)

func newStatusHosts() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "hosts",
		Short: "Show each Metal3 host with its node, switches, ports and sessions",
		Example: `  anyvip status hosts
  anyvip status hosts -o json`,
		Args: cobra.NoArgs,
	}
	cluster, output := addClusterFlags(cmd), addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		c, err := cluster.client(bmo.AddToScheme)
		if err != nil {
			return err
		}
		found, err := inventory.Load(cmd.Context(), c)
		if meta.IsNoMatchError(err) {
			return errors.New("this needs both Metal3 and anyvip in the cluster: " + err.Error())
		} else if err != nil {
			return fmt.Errorf("reading the cluster: %w", err)
		}
		reports := inventory.Reports(found.Machines, found.Peers)
		return output.print(cmd, reports, func(w io.Writer) { printHosts(w, reports) })
	}
	return cmd
}

// printHosts gives each cable a line.
func printHosts(w io.Writer, reports []inventory.Report) {
	row(w, "HOST", "NODE", "NIC", "SWITCH", "PORT", "SESSIONS", "NOTE")
	for _, r := range reports {
		var cables []inventory.NIC
		for _, name := range r.Switches {
			on := slices.DeleteFunc(slices.Clone(r.NICs), func(n inventory.NIC) bool { return n.Switch != name })
			if len(on) == 0 {
				on = []inventory.NIC{{Switch: name}}
			}
			cables = append(cables, on...)
		}
		if len(cables) == 0 {
			cables = []inventory.NIC{{}} // A host with no known cable still gets a line.
		}
		var sessions string
		if r.Sessions != nil {
			sessions = fmt.Sprint(*r.Sessions)
			if r.Uplinks > 0 {
				sessions += fmt.Sprint("/", r.Uplinks)
			}
		}
		var notes []string
		if r.Reason != "" {
			notes = append(notes, fmt.Sprintf("%s: %s", r.Reason, r.Message))
		}
		if r.Drain != "" {
			notes = append(notes, "drained: "+r.Drain)
		}
		note := strings.Join(notes, "; ")
		for _, c := range cables {
			// A switch chooses its ports' names, so escape any control characters.
			port := strconv.Quote(c.Port)
			row(w, r.Host, r.Node, c.Name, c.Switch, port[1:len(port)-1], sessions, note)
			note = ""
		}
	}
}
