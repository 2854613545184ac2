package cli

import (
	"maps"
	"slices"

	"github.com/spf13/cobra"
)

// A shell has no place for an error, so these offer nothing if the cluster cannot be read.

func (f *clusterFlags) completeContexts(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	config, _ := f.config().RawConfig()
	return slices.Sorted(maps.Keys(config.Contexts)), cobra.ShellCompDirectiveNoFileComp
}

func (f *clusterFlags) completeNodes(cmd *cobra.Command, _ []string, _ string) (names []string, _ cobra.ShellCompDirective) {
	cluster, _, _ := f.overview(cmd)
	for _, node := range cluster.Nodes {
		names = append(names, node.Name)
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

func (f *clusterFlags) completeVIPs(cmd *cobra.Command, _ []string, _ string) (names []string, _ cobra.ShellCompDirective) {
	cluster, _, _ := f.overview(cmd)
	for _, a := range cluster.Advertisements {
		names = append(names, a.Name)
		names = append(names, a.Addresses...)
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}
