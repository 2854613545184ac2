package lab

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"

	"anyvip.dev/anyvip/test/ibmcloud"
)

// Cloud makes the first rack a PowerVS workspace. A stand-in for IBM Cloud runs on the fabric's
// client, and its static routes are those of the rack's leaf.
type Cloud struct {
	*ibmcloud.Workspace

	fabric    *Fabric
	hostsFile string
}

// AddCloud serves workspace, whose Subnets and Deploy it sets.
func (f *Fabric) AddCloud(workspace *ibmcloud.Workspace) *Cloud {
	f.t.Helper()
	leaf := f.Racks[0].Leaf
	workspace.Subnets = []netip.Prefix{leaf.subnet.v4}
	workspace.Deploy = func(destination, nextHop string) {
		args := []string{"route", "replace", destination, "via", nextHop}
		if nextHop == "" {
			args = []string{"route", "delete", destination}
		}
		if _, err := leaf.try("", "ip", args...); err != nil {
			f.t.Errorf("deploying a route: %v", err)
		}
	}
	names := []string{ibmcloud.IAMHost, ibmcloud.APIHost, "private." + ibmcloud.IAMHost, "private." + ibmcloud.APIHost}
	listener := tls.NewListener(f.Client.Listen(":443"), &tls.Config{Certificates: []tls.Certificate{f.CA().Server("cloud", names...).TLS}})
	server := &http.Server{Handler: workspace, ErrorLog: quiet}
	go func() { _ = server.Serve(listener) }() // It returns when closed.
	f.t.Cleanup(func() {
		_ = server.Close()
		workspace.StopDeploying()
	})
	hosts := fmt.Sprintf("127.0.0.1 localhost\n%v %s\n", f.Client.Addr, strings.Join(names, " "))
	return &Cloud{Workspace: workspace, fabric: f, hostsFile: f.Client.WriteFile("hosts", hosts)}
}

// Start runs a program on a host, with a hosts file and a CA that lead IBM's names to the stand-in.
// Only the program's own mount namespace has that file.
func (c *Cloud) Start(h *Host, program string, args ...string) *Process {
	c.fabric.t.Helper()
	const script = `mount --bind "$1" /etc/hosts && shift && exec env -i "$@"`
	wrapper := []string{"--mount", "--propagation=private", "sh", "-c", script, "sh", c.hostsFile, "SSL_CERT_FILE=" + c.fabric.CA().CertFile, program}
	return h.StartCommand(filepath.Base(program), h.Command("unshare", append(wrapper, args...)...))
}

// StartAgent is Host.StartAgent for an agent that calls the stand-in.
func (c *Cloud) StartAgent(h *Host, manifests string, flags ...string) *Agent {
	c.fabric.t.Helper()
	return c.StartAgentWith([]string{testBinary(c.fabric.t, "anyvip-agent")}, h, manifests, flags...)
}

// StartAgentWith is StartAgent with another command for the agent, such as an emulator and a program.
func (c *Cloud) StartAgentWith(command []string, h *Host, manifests string, flags ...string) *Agent {
	c.fabric.t.Helper()
	args := slices.Concat(command[1:], []string{"--node-name", h.Name, "--state-dir", h.StateDir(), "--config", h.Configure(manifests)}, flags)
	return &Agent{Host: h, Process: c.Start(h, command[0], args...)}
}

// NextHop names the host to which the leaf's kernel routes an address. It is empty if there is no route.
func (c *Cloud) NextHop(address string) string {
	c.fabric.t.Helper()
	words := strings.Fields(c.fabric.Racks[0].Leaf.IP("route show %s", address))
	if len(words) < 3 {
		return ""
	}
	return c.fabric.owner(netip.MustParseAddr(words[2]))
}
