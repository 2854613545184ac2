package cli

import (
	"fmt"
	"net/netip"
	"strings"

	"github.com/spf13/cobra"

	"anyvip.dev/anyvip/internal/cli/switchconf"
)

func newRenderSwitch() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "switch [--config FILE] --format " + strings.Join(switchconf.Formats, "|"),
		Short: "Print the switches' side of a config",
		Long: `Print what to add to each switch that the config's BGPPeers name, or with --peer to one switch.
The config comes from files, from standard input with --config -, or else from the cluster.

The text adds objects named ANYVIP. Commands that are switch-wide, belong in your own policy, or could take
over a neighbour of yours are comments. If a value is unknown the text is a draft that changes nothing,
and a note names the flag to give.`,
		Example: `  anyvip render switch --config anyvip.yaml --format frr --peer rack1-a --subnet 10.1.0.0/26
  anyvip render switch --config anyvip.yaml --format eos --spine --policy TO-LEAVES
  kustomize build clusters/east | anyvip render switch --config - --format junos
  anyvip render switch --context east --format frr --peer-group METALLB`,
		Args: cobra.NoArgs,
	}
	var o switchconf.Options
	flags := cmd.Flags()
	configs := flags.StringArray("config", nil, "config file or folder (repeatable), or - for standard input (default: the cluster)")
	cluster := addClusterFlags(cmd)
	language := flags.String("format", "", "one of "+strings.Join(switchconf.Formats, ", "))
	flags.StringSliceVar(&o.Peers, "peer", nil, "the BGPPeers of one switch (default: a section for each switch)")
	flags.BoolVar(&o.Spine, "spine", false, "render for a switch that has no nodes")
	flags.Uint32Var(&o.ASN, "asn", 0, "the switch's AS number, where peerASN is left out")
	subnets := flags.StringSlice("subnet", nil, "subnets that nodes connect from (default: sourceSubnet, or the peer's /24 or /64)")
	flags.StringSliceVar(&o.Ports, "port", nil, "the switch's ports that face unnumbered nodes")
	prefixes := flags.StringSlice("prefix", nil, "further ranges to accept, such as the pod network")
	flags.StringVar(&o.Policy, "policy", "", "your route-map between switches, to name in the advice on it")
	flags.StringVar(&o.Group, "peer-group", "", "your peer group that has the nodes already: print no sessions")
	nodes := flags.StringSlice("node", nil, "addresses of the nodes that the switch dials, for a passive peer")
	flags.BoolVar(&o.Admit, "admit", false, "make neighbours of --port and --node, which you have seen to be in no other BGP group or protocol (FRR and BIRD)")
	flags.BoolVar(&o.ShowPasswords, "show-passwords", false, "print the passwords")
	cobra.CheckErr(cmd.MarkFlagRequired("format"))
	for _, flag := range []string{"peer", "subnet", "port", "node"} {
		cmd.MarkFlagsMutuallyExclusive("spine", "peer-group", flag)
	}
	for _, flag := range []string{"kubeconfig", "context"} {
		cmd.MarkFlagsMutuallyExclusive("config", flag)
	}

	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if o.Subnets, err = parseRanges("--subnet", *subnets); err != nil {
			return err
		}
		if o.Prefixes, err = parseRanges("--prefix", *prefixes); err != nil {
			return err
		}
		if o.Addresses, err = parseNodeAddresses(*nodes); err != nil {
			return err
		}
		config, err := readSwitchInput(cmd, *configs, cluster, o.ShowPasswords)
		if err != nil {
			return err
		}
		switches, err := switchconf.Switches(config, o)
		if err != nil {
			return err
		}
		for i, s := range switches {
			if i > 0 {
				fmt.Fprintln(cmd.OutOrStdout())
			}
			if err := switchconf.Render(cmd.OutOrStdout(), *language, s); err != nil {
				return err
			}
			for _, note := range s.Notes {
				fmt.Fprintf(cmd.ErrOrStderr(), "note: %s: %s\n", s.Title, note)
			}
		}
		if len(switches) > 1 {
			fmt.Fprintf(cmd.ErrOrStderr(), "note: these are %d sections, each for a different switch; --peer prints one\n", len(switches))
		}
		return nil
	}
	return cmd
}

func parseNodeAddresses(texts []string) (addresses []netip.Addr, err error) {
	for _, text := range texts {
		addr, err := netip.ParseAddr(strings.TrimSpace(text))
		if err != nil || !addr.IsGlobalUnicast() || addr.Is4In6() || addr.Zone() != "" {
			return nil, fmt.Errorf("--node %q must be an address such as 10.1.0.11", text)
		}
		addresses = append(addresses, addr)
	}
	return addresses, nil
}

func parseRanges(flag string, texts []string) (ranges []netip.Prefix, err error) {
	for _, text := range texts {
		prefix, err := netip.ParsePrefix(strings.TrimSpace(text))
		if err != nil || prefix.Addr().Is4In6() {
			return nil, fmt.Errorf("%s %q must be a range such as 10.1.0.0/24", flag, text)
		}
		ranges = append(ranges, prefix)
	}
	return ranges, nil
}
