package firstboot

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/coreos/ignition/v2/config/v3_2/types"
	"github.com/vincent-petithory/dataurl"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/hostfiles"
	"anyvip.dev/anyvip/internal/spec/manifest"
)

const everyKindOfNetwork = `
dns: [10.0.0.53, "2001:db8::53"]
networks:
- {name: boot, interfaces: [eno1], dhcp4: true}
- {name: backup, interfaces: [enp*], vlan: 300, dhcp6: true}
- name: data
  interfaces: [ens1*]
  bond: 802.3ad
  vlan: 100
  ranges:
  - {subnet: 10.1.0.0/24, from: 10.1.0.10, to: 10.1.0.20, gateway: 10.1.0.1}
  - {subnet: "2001:db8:1::/64", from: "2001:db8:1::10", to: "2001:db8:1::20", gateway: "fe80::1"}
- name: storage
  interfaces: [ens1f1, ens1f0]
  bond: 802.3ad
  vlan: 200
  mtu: 9000
  ranges:
  - {subnet: 10.2.0.0/24, from: 10.2.0.10, to: 10.2.0.20, routes: [{to: 10.64.0.0/10, via: 10.2.0.1}]}
`

func render(os v1alpha1.OSFamily, networks, userData string, agent *Agent) map[string][]byte {
	host := hostfiles.Host{Name: "h1", Labels: map[string]string{"rack": "a"}}
	return must(must(NewBoot(os, []byte(userData), agent)).Render(host, must(layoutOf(networks, os))))
}

func run(t *testing.T, cmd *exec.Cmd, stdin []byte) []byte {
	t.Helper()
	var stderr bytes.Buffer
	cmd.Stdin, cmd.Stderr = bytes.NewReader(stdin), &stderr
	out, err := cmd.Output()
	if err != nil || bytes.Contains(stderr.Bytes(), []byte("WARN")) {
		t.Fatalf("%v: %v\n%s%s", cmd.Args, err, out, &stderr)
	}
	return out
}

// python runs in the cloud-init that hack/tools.sh unpacks.
func python(args ...string) *exec.Cmd {
	cmd := exec.Command("/usr/bin/python3", args...)
	cmd.Dir = filepath.Join(must(os.UserCacheDir()), "anyvip", "cloud-init")
	cmd.Env = append(os.Environ(), "PYTHONPATH=usr/lib/python3/dist-packages")
	return cmd
}

func wantLines(t *testing.T, name, text string, lines ...string) {
	t.Helper()
	for _, line := range lines {
		if !strings.Contains("\n"+text, "\n"+line+"\n") {
			t.Errorf("%s lacks %q:\n%s", name, line, text)
		}
	}
}

func TestCloudInitReadsTheNetworks(t *testing.T) {
	t.Parallel()
	data := render(v1alpha1.OSLinux, everyKindOfNetwork, "", nil)[NetworkDataKey]
	convert := func(distro, output string) string {
		dir := t.TempDir()
		args := []string{"usr/bin/cloud-init", "devel", "net-convert", "-p", "/dev/stdin", "-k", "network_data.json", "-d", dir, "-D", distro, "-O", output}
		for _, n := range nics {
			args = append(args, "-m", n.Name+","+n.MAC)
		}
		run(t, python(args...), data)
		return dir
	}

	dir := convert("rhel", "sysconfig")
	for file, lines := range map[string][]string{
		"ifcfg-eno1":        {"BOOTPROTO=dhcp", "HWADDR=02:00:00:00:00:01"},
		"ifcfg-nic1.300":    {"PHYSDEV=nic1", "DHCPV6C=yes"},
		"ifcfg-ens1f1":      {"MASTER=bond0", "MTU=9000"},
		"ifcfg-bond0":       {`BONDING_OPTS="mode=802.3ad miimon=100"`, "MTU=9000"},
		"ifcfg-bond0.100":   {"IPADDR=10.1.0.10", "NETMASK=255.255.255.0", "GATEWAY=10.1.0.1", "IPV6ADDR=2001:db8:1::10/64", "IPV6_DEFAULTGW=fe80::1", "MTU=1500"},
		"ifcfg-bond0.200":   {"IPADDR=10.2.0.10", "MTU=9000"},
		"route-bond0.200":   {"ADDRESS0=10.64.0.0", "NETMASK0=255.192.0.0", "GATEWAY0=10.2.0.1"},
		"../../resolv.conf": {"nameserver 10.0.0.53", "nameserver 2001:db8::53"},
	} {
		wantLines(t, file, string(must(os.ReadFile(filepath.Join(dir, "etc/sysconfig/network-scripts", file)))), lines...)
	}

	dir = convert("rhel", "network-manager")
	for link, lines := range map[string][]string{
		"bond0":     {"mode=802.3ad", "miimon=100"},
		"bond0.100": {"address1=10.1.0.10/24", "route1=0.0.0.0/0,10.1.0.1", "dns=10.0.0.53;", "dns=2001:db8::53;"},
	} {
		wantLines(t, link, string(must(os.ReadFile(filepath.Join(dir, "etc/NetworkManager/system-connections/cloud-init-"+link+".nmconnection")))), lines...)
	}

	netplan := must(os.ReadFile(filepath.Join(convert("ubuntu", "netplan"), "etc/netplan/50-cloud-init.yaml")))
	for _, want := range []string{"mode: 802.3ad", "mii-monitor-interval: 100", "- 10.1.0.10/24", "- 2001:db8:1::10/64", "to: 10.64.0.0/10", "- 10.0.0.53"} {
		if !bytes.Contains(netplan, []byte(want)) {
			t.Errorf("netplan lacks %q:\n%s", want, netplan)
		}
	}
}

func TestIgnitionHoldsKeyfilesAndTheUsersConfig(t *testing.T) {
	const own = `{"ignition":{"version":"3.1.0"},"passwd":{"users":[{"name":"core"}]}}`
	parts := render(v1alpha1.OSCoreOS, everyKindOfNetwork, "\ufeff"+own, nil)
	if parts[NetworkDataKey] != nil {
		t.Error("CoreOS was given network data, which it does not read")
	}
	if out := run(t, exec.Command("ignition-validate", "-"), parts[UserDataKey]); len(out) > 0 {
		t.Errorf("ignition-validate: %s", out)
	}
	var config types.Config
	if err := json.Unmarshal(parts[UserDataKey], &config); err != nil {
		t.Fatal(err)
	}
	text := func(r types.Resource) string {
		return string(must(dataurl.DecodeString(*r.Source)).Data)
	}
	if got := text(config.Ignition.Config.Merge[0]); got != own {
		t.Errorf("merges %q", got)
	}
	files := map[string]string{}
	for _, f := range config.Storage.Files {
		files[strings.TrimSuffix(filepath.Base(f.Path), ".nmconnection")] = text(f.Contents)
	}
	for name, lines := range map[string][]string{
		"hostname":  {"h1"},
		"nic0":      {"mac-address=02:00:00:00:00:01", "[ipv4]\nmethod=auto"},
		"nic1":      {"[ipv4]\nmethod=disabled", "[ipv6]\nmethod=disabled"},
		"nic1.300":  {"type=vlan", "id=300", "mac-address=02:00:00:00:00:02", "[ipv6]\nmethod=auto"},
		"nic3":      {"master=bond0", "slave-type=bond", "mac-address=02:00:00:00:00:04", "mtu=9000"},
		"bond0":     {"mode=802.3ad", "miimon=100", "mtu=9000", "[ipv4]\nmethod=disabled"},
		"bond0.100": {"parent=bond0", "mtu=1500", "address1=10.1.0.10/24\ngateway=10.1.0.1\ndns=10.0.0.53;", "address1=2001:db8:1::10/64\ngateway=fe80::1"},
		"bond0.200": {"address1=10.2.0.10/24\nroute1=10.64.0.0/10,10.2.0.1"},
	} {
		wantLines(t, name, files[name], lines...)
	}
}

func TestWindowsGetsItsNameAndATeam(t *testing.T) {
	parts := render(v1alpha1.OSWindows, `networks: [{name: a, interfaces: [ens1*], bond: active-backup, vlan: 7,
  ranges: [{subnet: 10.1.0.0/24, from: 10.1.0.10, to: 10.1.0.20, gateway: 10.1.0.1}]}]`, "<powershell>x</powershell>", nil)
	for key, want := range map[string]string{
		MetaDataKey: `{"hostname":"h1"}`,
		UserDataKey: "<powershell>x</powershell>",
		NetworkDataKey: `{"links":[{"id":"nic2","type":"phy","ethernet_mac_address":"02:00:00:00:00:03"},` +
			`{"id":"nic3","type":"phy","ethernet_mac_address":"02:00:00:00:00:04"},` +
			`{"id":"bond0","type":"bond","ethernet_mac_address":"02:00:00:00:00:03","bond_mode":"active-backup","bond-mode":"active-backup","bond_links":["nic2","nic3"],"bond_miimon":100},` +
			`{"id":"bond0.7","type":"vlan","vlan_id":7,"vlan_link":"bond0","vlan_mac_address":"02:00:00:00:00:03"}],` +
			`"networks":[{"id":"a-ipv4","network_id":"a","link":"bond0.7","type":"ipv4","ip_address":"10.1.0.10","netmask":"255.255.255.0",` +
			`"routes":[{"network":"0.0.0.0","netmask":"0.0.0.0","gateway":"10.1.0.1"}]}],"services":[]}`,
	} {
		if got := string(parts[key]); got != want {
			t.Errorf("%s:\n got %s\nwant %s", key, got, want)
		}
	}
}

func TestUnusableUserDataIsRefused(t *testing.T) {
	for _, c := range []struct {
		os         v1alpha1.OSFamily
		text, want string
	}{
		{v1alpha1.OSCoreOS, "variant: fcos\n", "Butane"},
		{v1alpha1.OSCoreOS, `{"ignition":{"version":"3.2.0"},"storage":{"files":[{"path":"x"}]}}`, "path not absolute"},
		{v1alpha1.OSLinux, "users: []\n", "#cloud-config"},
		{v1alpha1.OSLinux, "# my hosts\n#cloud-config\n", "#cloud-config"},
		{v1alpha1.OSLinux, "#!" + strings.Repeat("x", maxUserData), "512 KiB"},
		{v1alpha1.OSWindows, "\xff\xfe#\x00p\x00", "UTF-8"},
	} {
		_, err := NewBoot(c.os, []byte(c.text), nil)
		wantError(t, err, c.want)
	}
	_, err := NewBoot(v1alpha1.OSWindows, nil, &Agent{})
	wantError(t, err, "agent needs a Linux image")
}

func newAgent(advertisement string, download *v1alpha1.AgentDownload, password string) (*Agent, error) {
	spec := specOf("agent: {peerSelector: {matchLabels: {use: ok}}, vipAdvertisements: [{name: web, spec: " + advertisement + "}]}").Agent
	spec.Download = download
	peers := []v1alpha1.BGPPeer{{ObjectMeta: metav1.ObjectMeta{Name: "other"}}, {
		ObjectMeta: metav1.ObjectMeta{Name: "leaf", Labels: map[string]string{"use": "ok"}},
		Spec:       v1alpha1.BGPPeerSpec{Address: "10.1.0.1", LocalASN: 65101, PasswordSecretRef: &v1alpha1.SecretKeyRef{Name: "bgp", Key: "md5"}},
	}}
	return NewAgent(*spec, peers, func(v1alpha1.SecretKeyRef) ([]byte, error) {
		if password == "" {
			return nil, errors.New("no such Secret")
		}
		return []byte(password), nil
	})
}

const webVIP = "{addresses: [10.200.0.9], healthChecks: [{tcp: {port: 80}}]}"

// splitUserData returns the type and text of each part, as cloud-init sees them.
func splitUserData(t *testing.T, userData []byte) (parts [][2]string) {
	const program = `
import json, sys
from cloudinit import helpers, user_data, util
message = user_data.UserDataProcessor(helpers.Paths({})).process(sys.stdin.buffer.read())
print(json.dumps([[p.get_content_type(), util.fully_decoded_payload(p)] for p in message.walk() if not p.is_multipart()]))`
	if err := json.Unmarshal(run(t, python("-c", program), userData), &parts); err != nil {
		t.Fatal(err)
	}
	return parts
}

func TestAgentJoinsAnyUserData(t *testing.T) {
	t.Parallel()
	agent := must(newAgent(webVIP, nil, "x"))
	const config = "#cloud-config\nruncmd: [echo é]\n"
	for own, want := range map[string][][2]string{
		"":                      {},
		"\ufeff\r\n" + config:   {{"text/cloud-config", config}},
		"#!/bin/sh\necho --x\n": {{"text/x-shellscript", "#!/bin/sh\necho --x\n"}},
		"Content-Type: multipart/mixed; boundary=b\nMIME-Version: 1.0\n\n--b\nContent-Type: text/cloud-config\n\nruncmd: [a]\n--b--\n": {{"text/cloud-config", "runcmd: [a]"}},
	} {
		parts := splitUserData(t, render(v1alpha1.OSLinux, "", own, agent)[UserDataKey])
		if last := len(parts) - 1; fmt.Sprint(parts[:last]) != fmt.Sprint(want) || parts[last][0] != "text/x-shellscript" {
			t.Errorf("%q: got %q", own, parts)
		}
	}
}

func TestAgentScriptInstallsAWorkingConfig(t *testing.T) {
	t.Parallel()
	const program, password = "the agent", `$(x) 'y' "z"`
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.RawQuery == "a='$(b)'&c=[1]" {
			_, _ = io.WriteString(w, program)
		}
	}))
	defer server.Close()

	// boot runs the script with its files going below a scratch root, and with a systemctl that only records.
	boot := func(content string) (root string, out []byte, err error) {
		download := &v1alpha1.AgentDownload{URL: server.URL + "?a='$(b)'&c=[1]", SHA256: fmt.Sprintf("%X", sha256.Sum256([]byte(content)))}
		script := must(must(newAgent(webVIP, download, password)).script(hostfiles.Host{Name: "h1"}))
		root = t.TempDir()
		cmd := exec.Command("sh", "-c", `install() { command install "$1" "$2" "$3" "$4" "$ROOT$5"; }; systemctl() { echo "$@"; }`+"\n"+string(script))
		cmd.Env = append(os.Environ(), "ROOT="+root, "no_proxy=*")
		out, err = cmd.CombinedOutput()
		return root, out, err
	}

	root, out, err := boot(program)
	if err != nil || string(out) != "daemon-reload\nenable --now --no-block anyvip-agent.service\n" {
		t.Fatalf("%v: %s", err, out)
	}
	if got := must(os.ReadFile(root + hostfiles.AgentPath)); string(got) != program {
		t.Errorf("installed %q", got)
	}
	config := must(manifest.Load(root + "/etc/anyvip")).Config
	if len(config.Peers) != 1 || must(config.Peers[0].Password(config.Secrets)) != password || config.Advertisements[0].Name != "web" {
		t.Errorf("the host has %+v", config)
	}
	if mode := must(os.Stat(root + "/etc/anyvip/anyvip.yaml")).Mode(); mode != 0o600 {
		t.Errorf("the password is in a file of mode %v", mode)
	}

	root, _, err = boot("another program")
	if _, missing := os.Stat(root + hostfiles.AgentPath); err == nil || missing == nil {
		t.Error("a program with the wrong checksum was installed")
	}
}

func TestAgentConfigIsValidated(t *testing.T) {
	_, err := newAgent("{addresses: [10.200.0.9]}", nil, "x")
	wantError(t, err, "healthChecks")
	_, err = newAgent("{addresses: [10.200.0.9], alwaysHealthy: true, standbye: 1}", nil, "x")
	wantError(t, err, "standbye")
	_, err = newAgent("{podCIDRs: true}", nil, "x")
	wantError(t, err, "needs addresses")
	_, err = newAgent(webVIP, nil, "")
	wantError(t, err, "no such Secret")
}
