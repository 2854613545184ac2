package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/spf13/cobra"

	"anyvip.dev/anyvip/internal/cli/openshift"
)

// addPowerVSFlags adds the flags of "anyvip init" for PowerVS, and returns a function that reads them. That returns nil if none is given.
func addPowerVSFlags(cmd *cobra.Command) func() (*openshift.PowerVSOptions, error) {
	var o openshift.PowerVSOptions
	flags := cmd.Flags()
	flags.StringVar(&o.WorkspaceCRN, "powervs-workspace", "", "the `CRN` of the IBM Power Virtual Server workspace whose static routes draw the VIPs' traffic")
	keyFile := flags.String("powervs-api-key-file", "", "a `FILE` with an IBM Cloud API key for that workspace, alone or as IBM's JSON")
	flags.BoolVar(&o.PrivateEndpoints, "powervs-private-endpoints", false, "call IBM Cloud over its private network")

	return func() (*openshift.PowerVSOptions, error) {
		if o == (openshift.PowerVSOptions{}) && *keyFile == "" {
			return nil, nil
		}
		if o.WorkspaceCRN == "" || *keyFile == "" {
			return nil, errors.New("PowerVS needs both --powervs-workspace and --powervs-api-key-file")
		}
		file, err := os.Open(*keyFile)
		if err == nil {
			defer file.Close()
			o.APIKey, err = openshift.ReadAPIKey(file)
		}
		// The path is not quoted, since it may be the key itself.
		if withPath, ok := errors.AsType[*fs.PathError](err); ok {
			err = withPath.Err
		}
		if err != nil {
			return nil, fmt.Errorf("--powervs-api-key-file: %w", err)
		}
		return &o, nil
	}
}
