package lab

import (
	"fmt"
	"path/filepath"
	"strings"
)

// StartKeepalived runs keepalived for one address, given with its prefix length. A node with a lower address has the higher priority.
// Any scripts run at the interval of the advertisements, and must succeed.
func (n *Node) StartKeepalived(address, advertInterval string, scripts ...string) *Process {
	n.lab.t.Helper()
	var defined, tracked strings.Builder
	for i, script := range scripts {
		fmt.Fprintf(&defined, "vrrp_script check%d {\n\tscript %q\n\tuser root\n\tinterval %s\n}\n", i, script, advertInterval)
		fmt.Fprintf(&tracked, "track_script {\n\tcheck%d\n}\n", i)
	}
	config := n.WriteFile("keepalived.conf", defined.String()+fmt.Sprintf(`
vrrp_instance api {
	version 3
	interface eth0
	virtual_router_id 1
	priority %d
	advert_int %s
	virtual_ipaddress {
		%s
	}
	%s
}
`, 265-int(n.Addr.As4()[3]), advertInterval, address, tracked.String()))
	return n.Start("keepalived", "--dont-fork", "--log-console", "--no-syslog", "--vrrp", "--use-file", config,
		"--pid", filepath.Join(n.Dir, "keepalived.pid"), "--vrrp_pid", filepath.Join(n.Dir, "vrrp.pid"))
}
