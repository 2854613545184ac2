package hostfiles

import (
	"cmp"
	"fmt"
	"strings"

	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"anyvip.dev/anyvip/internal/nodeapi/statedir"
)

// Where the agent lives on a host. The DaemonSet mounts the same two folders.
const (
	configDir = "/etc/anyvip"

	// ConfigPath is the file that holds the config.
	ConfigPath = configDir + "/anyvip.yaml"
	// FetchPath is the script that copies the agent out of its image on CoreOS.
	FetchPath = "/usr/local/bin/anyvip-fetch"
	// AgentPath is where the systemd unit expects the agent's binary.
	AgentPath = "/usr/local/bin/anyvip-agent"
	// UnitName is the name of the agent's systemd unit.
	UnitName = "anyvip-agent.service"
)

// Host is what the agent must know of its node before a Node object tells it.
type Host struct {
	// Name is the name that the Node will have. Left empty, it is the host name.
	Name string
	// Labels stand in for the Node's until those are known.
	Labels labels.Set
}

// args are the agent's arguments on h. Validation leaves no character in them
// that a unit file or a pod would give a meaning to.
func (h Host) args() ([]string, error) {
	args := []string{"--config=" + configDir, "--state-dir=" + statedir.Default}
	if h.Name != "" {
		if faults := validation.IsDNS1123Subdomain(h.Name); len(faults) > 0 {
			return nil, fmt.Errorf("node name %q: %s", h.Name, strings.Join(faults, "; "))
		}
		args = append(args, "--node-name="+h.Name)
	}
	if len(h.Labels) > 0 {
		args = append(args, "--node-labels="+h.Labels.String())
	}
	return args, metavalidation.ValidateLabels(h.Labels, field.NewPath("node labels")).ToAggregate()
}

// Systemd returns the files, by absolute path, that run the agent on a Linux
// host. What remains is to put the binary at AgentPath and enable UnitName.
func (c *Config) Systemd(h Host) ([]File, error) {
	args, err := h.args()
	if err != nil {
		return nil, err
	}
	return []File{c.File(), {"/etc/systemd/system/" + UnitName, 0o644, unit{Args: args}.text()}}, nil
}

// unit is the agent's service.
type unit struct {
	Args []string
	// Fetch, if not empty, is a command that gets the binary.
	Fetch    string
	WantedBy string
}

func (u unit) text() []byte {
	return expand(UnitName, map[string]string{
		"Command": AgentPath + " " + strings.Join(u.Args, " "), "Fetch": u.Fetch, "WantedBy": cmp.Or(u.WantedBy, "multi-user.target"),
	})
}
