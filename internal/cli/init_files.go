package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"anyvip.dev/anyvip/internal/cli/openshift"
	"anyvip.dev/anyvip/internal/hostfiles"
)

// installerFlags name the OpenShift installer's files for "anyvip init".
type installerFlags struct {
	installConfig, agentConfig *string
	fix                        *bool
}

func addInstallerFlags(cmd *cobra.Command) installerFlags {
	return installerFlags{
		installConfig: cmd.Flags().String("install-config", "", "OpenShift's install-config.yaml"),
		agentConfig:   cmd.Flags().String("agent-config", "", "the agent-based installer's agent-config.yaml (default: the one beside the install-config, if any)"),
		fix:           cmd.Flags().Bool("fix", false, "correct loadBalancer, noProxy and the VIPs' machine network in the install-config"),
	}
}

// read returns nil for a cluster other than OpenShift.
func (f installerFlags) read(cmd *cobra.Command) (*openshift.InstallConfig, error) {
	if !cmd.Flags().Changed("install-config") {
		if *f.fix || *f.agentConfig != "" {
			return nil, errors.New("--agent-config and --fix need --install-config")
		}
		return nil, nil
	}
	installConfig, err := os.Open(*f.installConfig)
	if err != nil {
		return nil, err
	}
	defer installConfig.Close()
	ic, err := openshift.ReadInstallConfig(installConfig)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", *f.installConfig, err)
	}

	path := *f.agentConfig
	if path == "" {
		path = filepath.Join(filepath.Dir(*f.installConfig), openshift.AgentConfigFile)
	}
	agentConfig, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) && *f.agentConfig == "" {
		return ic, nil
	}
	if err != nil {
		return nil, err
	}
	defer agentConfig.Close()
	if err := ic.AddAgentConfig(agentConfig); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return ic, nil
}

// repair rewrites the install-config with the fixes that need nothing from the user.
func (f installerFlags) repair(cmd *cobra.Command, o openshift.InitOptions) error {
	var err error
	o.InstallConfig, err = f.read(cmd)
	if err != nil {
		return err
	}
	_, findings, err := openshift.Init(o)
	if err != nil {
		return err
	}
	file, err := openshift.ReadForEdit(*f.installConfig)
	if err != nil {
		return fmt.Errorf("%s: %w", *f.installConfig, err)
	}
	var fixed []openshift.Finding
	file.Content, fixed, err = openshift.Repair(file.Content, findings)
	if err != nil {
		return fmt.Errorf("%s: %w", *f.installConfig, err)
	}
	if len(fixed) == 0 {
		return nil
	}
	if err := hostfiles.Write("", file); err != nil {
		return err
	}
	for _, finding := range fixed {
		fmt.Fprintf(cmd.ErrOrStderr(), "fixed in %s: %s\n", *f.installConfig, finding.Fix)
	}
	return nil
}
