package cli

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"anyvip.dev/anyvip/internal/cli/openshift"
)

func newInit() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "init",
		Short: "Print a first config for a cluster that is yet to be installed",
		Long: `Print a commented config with the cluster's VIPs and peers. VIPs inside the
nodes' own subnet need no peers, and nor do those of a PowerVS workspace.

With --install-config it reads OpenShift's VIPs and any bgpVIPConfig from that
file, and the hosts of an agent-config.yaml beside it. It names what in them
would break the install. It changes no file, unless you give --fix.`,
		Example: `  anyvip init --install-config install-config.yaml --local-asn 65101 --peer 10.1.0.1=65001 --peer 10.2.0.1=65002 >anyvip.yaml
  anyvip init --api-vip 10.200.0.1 --local-asn 65101 --peer-default-gateway >anyvip.yaml
  anyvip init --api-vip 10.1.0.100 >anyvip.yaml`,
		Args: cobra.NoArgs,
	}
	var o openshift.InitOptions
	flags := cmd.Flags()
	files := addInstallerFlags(cmd)
	flags.StringSliceVar(&o.APIVIPs, "api-vip", nil, "the API VIPs, if no install-config names them")
	flags.StringSliceVar(&o.IngressVIPs, "ingress-vip", nil, "OpenShift's ingress VIPs, if the install-config names none")
	flags.Uint16Var(&o.APIPort, "api-port", 6443, "the port of each node's API server")
	flags.Uint32Var(&o.LocalASN, "local-asn", 0, "the nodes' AS number")
	flags.StringSliceVar(&o.Peers, "peer", nil, "a switch, as `ADDRESS[=ASN]`; repeat it for the switches of every rack")
	flags.StringArrayVar(&o.PeerInterfaces, "peer-interface", nil, "peer, unnumbered, on the links that match this `PATTERN`")
	flags.BoolVar(&o.PeerDefaultGateway, "peer-default-gateway", false, "peer with each node's default gateways")
	flags.Uint32Var(&o.PeerASN, "peer-asn", 0, "the AS number of peers that name none (default: any but the nodes')")
	flags.StringSliceVar(&o.Siblings, "sibling", nil, "the `ADDRESS` of a node, at which the others look for it; may be repeated")
	powerVS := addPowerVSFlags(cmd)

	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		o.PowerVS, err = powerVS()
		if err != nil {
			return err
		}
		if *files.fix {
			if err := files.repair(cmd, o); err != nil {
				return err
			}
		}
		o.InstallConfig, err = files.read(cmd)
		if err != nil {
			return err
		}
		config, findings, err := openshift.Init(o)
		if err != nil {
			return err
		}
		_, err = cmd.OutOrStdout().Write(config)
		printFindings(cmd, findings)
		if slices.ContainsFunc(findings, func(f openshift.Finding) bool { return f.Fatal }) {
			return errors.New("the install would fail: fix the errors above first")
		}
		return err
	}
	return cmd
}

func printFindings(cmd *cobra.Command, findings []openshift.Finding) {
	for _, f := range findings {
		severity := "warning"
		if f.Fatal {
			severity = "error"
		}
		fmt.Fprintf(cmd.ErrOrStderr(), "%s: %s\n", severity, f)
	}
}
