package cli

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"anyvip.dev/anyvip/internal/manifest"
)

type validation struct {
	Valid          bool            `json:"valid"`
	Peers          []string        `json:"bgpPeers,omitempty"`
	Advertisements []string        `json:"vipAdvertisements,omitempty"`
	Errors         manifest.Errors `json:"errors,omitempty"`
	Warnings       []string        `json:"warnings,omitempty"`
}

func newValidate() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "validate FILE...",
		Short: "Check config files as the agent would load them",
		Long:  "Check files and folders, taken together as one configuration. A FILE of - is standard input.",
		Example: `  anyvip validate /etc/anyvip
  kubectl get bgppeers,vipadvertisements -o yaml | anyvip validate -`,
		Args: cobra.MinimumNArgs(1),
	}
	output := addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, paths []string) error {
		v := validate(cmd.InOrStdin(), paths)
		err := output.print(cmd, v, func(w io.Writer) {
			for _, err := range v.Errors {
				fmt.Fprintln(cmd.ErrOrStderr(), err)
			}
			for _, warning := range v.Warnings {
				fmt.Fprintln(cmd.ErrOrStderr(), "warning:", warning)
			}
			if v.Valid {
				fmt.Fprintf(w, "valid: %d BGPPeer, %d VIPAdvertisement\n", len(v.Peers), len(v.Advertisements))
			}
		})
		if err == nil && !v.Valid {
			err = errors.New("the configuration is not valid")
		}
		return err
	}
	return cmd
}

func validate(stdin io.Reader, paths []string) (v validation) {
	var objects *manifest.Objects
	var err error
	if slices.Equal(paths, []string{"-"}) {
		objects, err = manifest.Parse("standard input", stdin)
	} else {
		objects, err = manifest.Load(paths...)
	}
	if errors.As(err, &v.Errors) {
		return v
	}
	if objects.Len() == 0 {
		v.Errors = manifest.Errors{{File: strings.Join(paths, ", "), Cause: "holds no resources"}}
		return v
	}
	v.Valid = true
	config := objects.Config
	for _, p := range config.Peers {
		v.Peers = append(v.Peers, p.Name)
	}
	for _, a := range config.Advertisements {
		v.Advertisements = append(v.Advertisements, a.Name)
	}
	// Not an error, since the Secret may be in the cluster.
	for _, ref := range config.SecretRefs() {
		if _, err := config.Secrets.Get(ref); err != nil {
			v.Warnings = append(v.Warnings, err.Error()+" in these files; what uses it waits until it is supplied")
		}
	}
	return v
}
