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

// CoreOS returns an Ignition config that runs the agent on h, with flags added to its arguments.
// The host copies the binary out of image, which it pulls with the credentials in the file pullSecret.
func (c *Config) CoreOS(h Host, image, pullSecret string, flags ...string) (types.Config, error) {
	args, err := h.args()
	if err != nil {
		return types.Config{}, err
	}
	service := unit(append(args, flags...), FetchPath+" "+image+" "+pullSecret)
	ignition := Ignition([]File{c.file(), {FetchPath, 0o755, expand("anyvip-fetch", nil)}})
	ignition.Systemd.Units = []types.Unit{{Name: UnitName, Enabled: new(true), Contents: new(string(service))}}
	return ignition, nil
}
