package cli

import (
	"fmt"
	"io"
	"net/netip"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"anyvip.dev/anyvip/internal/cli/migrate"
	"anyvip.dev/anyvip/internal/spec/manifest"
)

func newMigrate() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "migrate [PATH...]",
		Short: "Translate the configuration of MetalLB, kube-vip or Cilium",
		Long: `Read the configuration of MetalLB, kube-vip or Cilium, and print anyvip's. Nothing is changed.

It is read from files and folders, from standard input for a PATH of -, or else from the cluster.
The resources go to standard output, with any BGP password that stood in the configuration. Standard
error lists what they do not express, and says what each Service's address will be. With -o json
or -o yaml, standard output has all of that as one report.`,
		Example: `  anyvip migrate >anyvip.yaml
  anyvip migrate metallb/ services.yaml >anyvip.yaml
  anyvip migrate -o json`,
	}
	flags, output := addClusterFlags(cmd), addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, paths []string) error {
		objects, err := readForMigration(cmd, flags, paths)
		if err != nil {
			return err
		}
		plan, err := migrate.Translate(objects, flags.namespace)
		if err != nil {
			return err
		}
		if output.name != "table" {
			return output.print(cmd, plan, nil)
		}
		manifests, err := plan.Manifests()
		if err != nil {
			return err
		}
		report, err := table(func(w io.Writer) { printPlan(w, plan) }, false)
		if err != nil {
			return err
		}
		_, err = fmt.Fprint(cmd.OutOrStdout(), manifests)
		fmt.Fprintf(cmd.ErrOrStderr(), "%s", report)
		return err
	}
	return cmd
}

func readForMigration(cmd *cobra.Command, flags *clusterFlags, paths []string) (objects []migrate.Object, err error) {
	if len(paths) == 0 {
		c, err := flags.client()
		if err != nil {
			return nil, err
		}
		return migrate.ReadCluster(cmd.Context(), c)
	}
	for _, path := range paths {
		files, err := manifest.Files(path)
		if err != nil {
			return nil, err
		}
		for _, file := range files {
			data, err := readFileOrStdin(cmd, file)
			if err != nil {
				return nil, err
			}
			found, err := migrate.ReadFile(data)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", file, err)
			}
			objects = append(objects, found...)
		}
	}
	return objects, nil
}

func readFileOrStdin(cmd *cobra.Command, path string) ([]byte, error) {
	if path == "-" {
		return io.ReadAll(cmd.InOrStdin())
	}
	return os.ReadFile(path)
}

func printPlan(w io.Writer, plan *migrate.Plan) {
	if len(plan.Notes) > 0 {
		fmt.Fprintln(w, "Not expressed, or left for you to do:")
		for _, note := range plan.Notes {
			fmt.Fprintf(w, "  %s: %s\n", note.Object, note.Text)
		}
		fmt.Fprintln(w)
	}
	if len(plan.ManagerFlags) > 0 {
		fmt.Fprintf(w, "Once the old controller has stopped, give the manager: %s\n\n", strings.Join(plan.ManagerFlags, " "))
	}
	if len(plan.Services) == 0 {
		fmt.Fprintln(w, "No LoadBalancer Service was among the objects, so no address is foretold.")
		return
	}
	list := func(addrs []netip.Addr) string {
		return strings.ReplaceAll(strings.Trim(fmt.Sprint(addrs), "[]"), " ", ",")
	}
	changed := 0
	row(w, "SERVICE", "NOW", "AFTER", "CHANGE", "WARNINGS")
	for _, s := range plan.Services {
		row(w, s.Service, list(s.Before), list(s.After), s.Change, strings.Join(s.Warnings, "; "))
		if s.Change == migrate.Changed {
			changed++
		}
	}
	fmt.Fprintf(w, "\n%d of %d Services would lose an address.\n", changed, len(plan.Services))
}
