package cli

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"anyvip.dev/anyvip/internal/spec"
	"anyvip.dev/anyvip/internal/spec/manifest"
)

type validation struct {
	Valid          bool            `json:"valid"`
	Peers          []string        `json:"bgpPeers,omitempty"`
	Advertisements []string        `json:"vipAdvertisements,omitempty"`
	Pools          []string        `json:"addressPools,omitempty"`
	Errors         manifest.Errors `json:"errors,omitempty"`
	Warnings       []string        `json:"warnings,omitempty"`

	clusters []manifest.Cluster
}

func newValidate() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "validate PATH...",
		Short: "Check config files, or the manifests of whole clusters",
		Long: `Check files and folders, taken together as one configuration, as the agent would load them.

With --clusters, each PATH is all that is applied to one cluster: a file, or a folder for
"kubectl kustomize" to build. Objects of other programs are passed over, and no two clusters
may have one VIP unless one is the other's standby. A PATH of - reads one cluster from
standard input.`,
		Example: `  anyvip validate /etc/anyvip
  kustomize build clusters/east | anyvip validate -
  anyvip validate --clusters clusters/*/`,
		Args: cobra.MinimumNArgs(1),
	}
	output := addOutputFlag(cmd)
	clusters := cmd.Flags().Bool("clusters", false, "take each PATH as the manifests of one cluster")
	cmd.RunE = func(cmd *cobra.Command, paths []string) error {
		var v validation
		if *clusters || slices.Equal(paths, []string{"-"}) {
			for _, path := range paths {
				v.addCluster(cmd.InOrStdin(), path)
			}
		} else {
			objects, err := manifest.Load(paths...)
			v.add(strings.Join(paths, ", "), objects, err)
			if slices.ContainsFunc(v.Errors, func(e manifest.Error) bool { return e.Field == "kind" }) {
				v.Warnings = append(v.Warnings, "for a kustomization, or manifests that hold other programs' objects too, give --clusters")
			}
		}
		shared, notes := manifest.Shared(v.clusters)
		v.Errors = append(v.Errors, shared...)
		v.Warnings = append(v.Warnings, notes...)
		v.Valid = len(v.Errors) == 0

		err := output.print(cmd, v, func(w io.Writer) {
			for _, err := range v.Errors {
				fmt.Fprintln(cmd.ErrOrStderr(), err)
			}
			for _, warning := range v.Warnings {
				fmt.Fprintln(cmd.ErrOrStderr(), "warning:", warning)
			}
			if v.Valid {
				fmt.Fprintf(w, "valid: %d BGPPeer, %d VIPAdvertisement", len(v.Peers), len(v.Advertisements))
				if len(v.Pools) > 0 {
					fmt.Fprintf(w, ", %d AddressPool", len(v.Pools))
				}
				fmt.Fprintln(w)
			}
		})
		if err == nil && !v.Valid {
			err = errors.New("the configuration is not valid")
		}
		return err
	}
	return cmd
}

func (v *validation) addCluster(stdin io.Reader, path string) {
	name, input := "standard input", io.NopCloser(stdin)
	if path != "-" {
		var err error
		name = path
		if input, err = openCluster(path); err != nil {
			v.Errors = append(v.Errors, manifest.Error{File: path, Cause: err.Error()})
			return
		}
	}
	defer input.Close()
	objects, err := manifest.ParseCluster(name, input)
	v.add(name, objects, err)
}

// openCluster opens a file, or builds a folder with kustomize.
func openCluster(path string) (io.ReadCloser, error) {
	if info, err := os.Stat(path); err != nil {
		return nil, errors.Unwrap(err)
	} else if !info.IsDir() {
		return os.Open(path)
	}
	// As ".", the folder cannot be taken for a flag or a URL.
	build := exec.Command("kubectl", "kustomize", ".")
	build.Dir = path
	out, err := build.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("kubectl kustomize: %s", bytes.TrimSpace(exit.Stderr))
	}
	return io.NopCloser(bytes.NewReader(out)), err
}

// add takes the result of loading one configuration.
func (v *validation) add(name string, objects *manifest.Objects, err error) {
	if faults, ok := errors.AsType[manifest.Errors](err); ok {
		v.Errors = append(v.Errors, faults...)
		return
	}
	if objects.Len() == 0 {
		v.Errors = append(v.Errors, manifest.Error{File: name, Cause: "holds no resources of anyvip"})
		return
	}
	config := objects.Config
	v.clusters = append(v.clusters, manifest.Cluster{Name: name, Config: config})
	for _, p := range config.Peers {
		v.Peers = append(v.Peers, p.Name)
	}
	for _, a := range config.Advertisements {
		v.Advertisements = append(v.Advertisements, a.Name)
	}
	for _, p := range config.Pools {
		v.Pools = append(v.Pools, p.Name)
	}
	for _, p := range config.Peers {
		if _, err := p.Password(config.Secrets); errors.Is(err, spec.ErrPasswordTooLong) {
			v.Errors = append(v.Errors, manifest.Error{File: name, Object: "BGPPeer " + p.Name, Cause: err.Error()})
		}
	}
	// Not an error, since the Secret may be in the cluster.
	for _, ref := range config.SecretRefs() {
		if _, err := config.Secrets.Get(ref); err != nil {
			v.Warnings = append(v.Warnings, fmt.Sprintf("%s: %v; what uses it waits until it is supplied", name, err))
		}
	}
}
