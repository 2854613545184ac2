package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"anyvip.dev/anyvip/internal/cli/openshift"
)

func newRenderOpenShift() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "openshift",
		Short: "Add anyvip to an OpenShift installer's folder",
		Long: `Add anyvip to an OpenShift installer's folder. Run it twice.

The first run adds a MachineConfig for each pool, and the operator with the
config's resources. The second adds the agent of the bootstrap machine.

For an installer-provisioned or user-provisioned install, run it after
"openshift-install create manifests" and after "create ignition-configs".
For an agent-based install, run it before and after "agent create image" or
"agent create pxe-files".`,
		Example: "  anyvip render openshift --config anyvip.yaml --dir cluster --image registry.example.com/anyvip:v1",
		Args:    cobra.NoArgs,
	}
	var o openshift.RenderOptions
	load := addHostConfigFlag(cmd)
	cmd.Flags().StringVar(&o.Dir, "dir", ".", "the installer's folder")
	cmd.Flags().StringVar(&o.Image, "image", "", "anyvip's image, which the hosts must be able to pull")
	operator := cmd.Flags().Bool("operator", true, "add the operator and the resources for day 2; a later run remembers the choice")
	cobra.CheckErr(cmd.MarkFlagRequired("image"))

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		config, err := load()
		if err != nil {
			return err
		}
		if cmd.Flags().Changed("operator") {
			o.Operator = operator
		}
		r, err := openshift.Render(config, o)
		if err != nil {
			return err
		}
		printRendered(cmd, r, o.Dir)
		return nil
	}
	return cmd
}

// printRendered says what was done, and what to do next.
func printRendered(cmd *cobra.Command, r openshift.Rendered, dir string) {
	printFindings(cmd, r.Warnings)
	w := cmd.OutOrStdout()
	added := "MachineConfigs for masters and workers, without the operator"
	if r.Operator {
		added = "MachineConfigs for masters and workers, the operator and its resources"
	}
	switch r.Stage {
	case openshift.Manifests:
		fmt.Fprintf(w, "Added %s.\nNext: openshift-install create ignition-configs --dir %q\n", added, dir)
		fmt.Fprintln(w, "Then run this command again, or the bootstrap machine will not announce the API VIP.")
	case openshift.BootstrapIgnition:
		fmt.Fprintf(w, "Patched bootstrap.ign. It holds the bootstrap agent and %s.\n", added)
		fmt.Fprintf(w, "Packed, it takes %d KiB of a live ISO's %d KiB.\n", r.PackedSize>>10, openshift.EmbedArea>>10)
		if r.PackedSize > openshift.EmbedArea {
			fmt.Fprintln(cmd.ErrOrStderr(), "warning: even without anyvip, bootstrap.ign is too large to embed in an ISO; it must be served over the network")
		}
		fmt.Fprintf(w, "Next: openshift-install create cluster --dir %q\n", dir)
		fmt.Fprintf(w, "Or boot the hosts yourself, then: openshift-install wait-for bootstrap-complete --dir %q\n", dir)
	case openshift.AgentInputs:
		fmt.Fprintf(w, "Added %s.\nNext: openshift-install agent create image --dir %q (or create pxe-files)\n", added, dir)
		fmt.Fprintln(w, "Then run this command again, or the rendezvous host will not announce the API VIP.")
	case openshift.AgentImages:
		for _, name := range r.Images {
			fmt.Fprintf(w, "Patched %s. It holds the rendezvous host's agent and %s.\n", name, added)
		}
		fmt.Fprintf(w, "Next, boot the hosts, then: openshift-install agent wait-for install-complete --dir %q\n", dir)
	}
}
