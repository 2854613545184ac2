package firstboot

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/coreos/ignition/v2/config"
	"github.com/coreos/ignition/v2/config/v3_2/types"

	"anyvip.dev/anyvip/internal/hostfiles"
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
	files := []hostfiles.File{{Path: "/etc/hostname", Mode: 0o644, Content: []byte(hostname + "\n")}}
	for _, k := range layout.links {
		// NetworkManager ignores a keyfile that others can read.
		files = append(files, hostfiles.File{Path: "/etc/NetworkManager/system-connections/" + k.id + ".nmconnection", Mode: 0o600, Content: layout.keyfile(k)})
	}
	c := hostfiles.Ignition(files)
	if len(userData) > 0 {
		c.Ignition.Config.Merge = []types.Resource{hostfiles.Embed(userData)}
	}
	return json.Marshal(c)
}
