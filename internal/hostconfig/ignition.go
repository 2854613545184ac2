package hostconfig

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/coreos/ignition/v2/config"
	"github.com/coreos/ignition/v2/config/v3_2/types"
)

func checkIgnition(userData []byte) error {
	if !json.Valid(userData) {
		return errors.New("CoreOS needs its user data as Ignition JSON; translate a Butane file first")
	}
	if _, report, err := config.Parse(userData); err != nil {
		return fmt.Errorf("the user data is not a valid Ignition config: %w %s", err, report)
	}
	return nil
}

// ignition names the host, writes its keyfiles, and merges the user's config over both.
func ignition(hostname string, layout Layout, userData []byte) ([]byte, error) {
	embed := func(data []byte) types.Resource {
		return types.Resource{Source: new("data:;base64," + base64.StdEncoding.EncodeToString(data))}
	}
	c := types.Config{Ignition: types.Ignition{Version: types.MaxVersion.String()}}
	add := func(path string, mode int, data []byte) {
		c.Storage.Files = append(c.Storage.Files, types.File{
			Node:          types.Node{Path: path, Overwrite: new(true)},
			FileEmbedded1: types.FileEmbedded1{Mode: &mode, Contents: embed(data)},
		})
	}
	add("/etc/hostname", 0o644, []byte(hostname+"\n"))
	for _, k := range layout.links {
		// NetworkManager ignores a keyfile that others can read.
		add("/etc/NetworkManager/system-connections/"+k.id+".nmconnection", 0o600, layout.keyfile(k))
	}
	if len(userData) > 0 {
		c.Ignition.Config.Merge = []types.Resource{embed(userData)}
	}
	return json.Marshal(c)
}
