package openshift

import (
	"errors"
	"fmt"
	"io"
	"net/netip"
	"strings"
)

// AgentConfigFile is the agent-based installer's second file, beside the install-config.
const AgentConfigFile = "agent-config.yaml"

// AddAgentConfig makes ic that of an agent-based install, with the hosts of an agent-config.yaml.
func (ic *InstallConfig) AddAgentConfig(r io.Reader) error {
	data, err := readAtMost(r, maxInstallConfig)
	if err != nil {
		return err
	}
	var raw struct {
		Kind, RendezvousIP string
		Hosts              []rawHost
	}
	if err := decode(data, "agent-config", &raw); err != nil {
		return err
	}
	if raw.Kind != "AgentConfig" && raw.RendezvousIP == "" && raw.Hosts == nil {
		return errors.New("is not an agent-config: it has none of \"kind: AgentConfig\", rendezvousIP and hosts")
	}
	ic.agentBased, ic.pxe = true, false
	// The installer uses the install-config's hosts only if this file has none.
	if len(raw.Hosts) > 0 {
		ic.hosts = parseHosts(raw.Hosts)
	}
	return ic.setRendezvous(raw.RendezvousIP)
}

// setRendezvous notes the address of the rendezvous host, which is the bootstrap machine of
// an agent-based install. With no address, the installer picks one of the static hosts.
func (ic *InstallConfig) setRendezvous(address string) (err error) {
	ic.bootstrapIP = netip.Addr{}
	if address != "" {
		ic.bootstrapIP, err = parseAddr("rendezvousIP", address)
	}
	return err
}

// readClusterInstall parses an AgentClusterInstall, which the agent-based installer makes of the install-config.
func readClusterInstall(data []byte) (*InstallConfig, error) {
	var raw struct {
		Spec struct {
			rawPlatform
			PlatformType          string
			ProvisionRequirements struct{ ControlPlaneAgents int }
			Networking            struct {
				rawNetworking
				UserManagedNetworking bool
			}
		}
	}
	if err := decode(data, "AgentClusterInstall", &raw); err != nil {
		return nil, fmt.Errorf("%s: %w", clusterInstallFile, err)
	}
	ic := &InstallConfig{platform: strings.ToLower(raw.Spec.PlatformType), agentBased: true, masters: raw.Spec.ProvisionRequirements.ControlPlaneAgents}
	switch {
	case ic.platform != "":
	case raw.Spec.Networking.UserManagedNetworking:
		ic.platform = "none"
	default:
		ic.platform = "baremetal"
	}
	if err := errors.Join(ic.readNetworks(raw.Spec.Networking.rawNetworking), ic.readPlatform(&raw.Spec.rawPlatform)); err != nil {
		return nil, fmt.Errorf("%s: %w", clusterInstallFile, err)
	}
	return ic, nil
}
