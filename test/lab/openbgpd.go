package lab

import (
	"fmt"
	"os"
	"os/user"
	"path/filepath"
)

// StartOpenBGPD runs OpenBGPD on the host, and returns a function that lists its routes. Debian's
// build installs none in the kernel.
func (h *Host) StartOpenBGPD(config string) (rib func() string) {
	h.lab.t.Helper()
	// It confines itself to its user's home, which only its service would make.
	account, err := user.Lookup("_openbgpd")
	h.lab.must(err)
	h.lab.must(os.MkdirAll(account.HomeDir, 0o755))
	socket := filepath.Join(h.Dir, "bgpd.sock")
	h.Start("bgpd", "-d", "-f", h.WriteFile("bgpd.conf", fmt.Sprintf("socket %q\n%s\n", socket, config))).await(func() error {
		_, err := os.Stat(socket)
		return err
	})
	return func() string { return h.Run("bgpctl", "-s", socket, "show", "rib") }
}
