package hostfiles

import (
	types "github.com/coreos/ignition/v2/config/v3_2/types"
	"github.com/vincent-petithory/dataurl"
)

// Ignition returns a config that writes files. Its version is one that every OpenShift since 4.7 reads.
func Ignition(files []File) types.Config {
	c := types.Config{Ignition: types.Ignition{Version: types.MaxVersion.String()}}
	for _, f := range files {
		c.Storage.Files = append(c.Storage.Files, types.File{
			Node:          types.Node{Path: f.Path, Overwrite: new(true)},
			FileEmbedded1: types.FileEmbedded1{Mode: new(int(f.Mode)), Contents: Embed(f.Content)},
		})
	}
	return c
}

// Embed puts data inside an Ignition config.
func Embed(data []byte) types.Resource {
	return types.Resource{Source: new(dataurl.New(data, "text/plain").String())}
}

// CoreOSOptions say how a CoreOS host gets and starts its agent.
type CoreOSOptions struct {
	// Image is where the host copies the binary from. It pulls with the credentials in the file PullSecret.
	Image, PullSecret string
	// Bootstrap is for an installer's bootstrap machine.
	Bootstrap bool
	// WantedBy is the unit that starts the agent. Left empty, the agent starts at boot.
	WantedBy string
}

// CoreOS returns an Ignition config that runs the agent on h.
func (c *Config) CoreOS(h Host, o CoreOSOptions) (types.Config, error) {
	args, err := h.args()
	if err != nil {
		return types.Config{}, err
	}
	if o.Bootstrap {
		args = append(args, "--bootstrap")
	}
	service := unit{Args: args, Fetch: FetchPath + " " + o.Image + " " + o.PullSecret, WantedBy: o.WantedBy}.text()
	ignition := Ignition([]File{c.File(), {FetchPath, 0o755, expand("anyvip-fetch", nil)}})
	ignition.Systemd.Units = []types.Unit{{Name: UnitName, Enabled: new(true), Contents: new(string(service))}}
	return ignition, nil
}
