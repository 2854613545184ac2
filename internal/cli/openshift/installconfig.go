package openshift

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"anyvip.dev/anyvip/internal/spec/manifest"
)

const maxInstallConfig = 4 << 20

// InstallConfig is what matters here of OpenShift's install-config.yaml. It has
// no place for the pull secret or a BMC's credentials.
type InstallConfig struct {
	platform        string
	api, ingress    []netip.Addr
	loadBalancer    string
	machineNetworks []netip.Prefix
	proxy           proxySettings
	pxe             bool
	agentBased      bool
	// bootstrapIP is invalid unless the files give it. In an agent-based install it is the rendezvous host's.
	bootstrapIP netip.Addr
	hosts       []machine
	// masters is how many the cluster will have, of which hosts may list only some.
	masters int
	// architectures are those that the machine pools state.
	architectures []string
	bgp           *bgpVIPConfig
	unknownKeys   []string
	repeatedKeys  bool
}

// proxySettings are never printed, since the URLs may hold a password.
type proxySettings struct{ HTTPProxy, HTTPSProxy, NoProxy string }

// The installer's defaults.
var defaultMachineNetwork = netip.MustParsePrefix("10.0.0.0/16")

const defaultMasters = 3

// The raw types are decoded with the installer's own library, so that a file means the same to both.
type (
	rawInstallConfig struct {
		Networking   rawNetworking
		ControlPlane rawPool
		Compute      []rawPool
		Proxy        proxySettings
		Platform     map[string]*rawPlatform
	}
	rawPool struct {
		Replicas     int
		Architecture string
	}
	rawNetworking struct {
		MachineCIDR    string
		MachineNetwork []struct{ CIDR string }
	}
	rawPlatform struct {
		APIVIP, IngressVIP        string
		APIVIPs, IngressVIPs      []string
		LoadBalancer              struct{ Type string }
		ProvisioningNetwork       string
		BootstrapExternalStaticIP string
		BGPVIPConfig              *bgpVIPConfig
		Hosts                     []rawHost

		OVirtAPIVIP      string   `json:"api_vip"`
		OVirtAPIVIPs     []string `json:"api_vips"`
		OVirtIngressVIP  string   `json:"ingress_vip"`
		OVirtIngressVIPs []string `json:"ingress_vips"`
	}
)

// ReadInstallConfig parses an install-config.yaml.
func ReadInstallConfig(r io.Reader) (*InstallConfig, error) {
	data, err := readAtMost(r, maxInstallConfig)
	if err != nil {
		return nil, err
	}
	var raw rawInstallConfig
	if err := decode(data, "install-config", &raw); err != nil {
		return nil, err
	}
	maps.DeleteFunc(raw.Platform, func(_ string, p *rawPlatform) bool { return p == nil })
	names := slices.Sorted(maps.Keys(raw.Platform))
	if len(names) != 1 {
		return nil, fmt.Errorf("must have exactly one platform, such as \"baremetal\" or \"none: {}\", but has %q", names)
	}
	p := raw.Platform[names[0]]
	ic := &InstallConfig{platform: strings.ToLower(names[0]), proxy: raw.Proxy, masters: cmp.Or(raw.ControlPlane.Replicas, defaultMasters)}
	ic.pxe = ic.platform == "baremetal" && p.ProvisioningNetwork != "Disabled"
	for _, pool := range append(raw.Compute, raw.ControlPlane) {
		if pool.Architecture != "" {
			ic.architectures = append(ic.architectures, pool.Architecture)
		}
	}
	ic.readKeys(data)
	return ic, errors.Join(ic.readNetworks(raw.Networking), ic.readPlatform(p))
}

// decode rewords the library's errors, some of which quote the file's secrets. what names the kind of file.
func decode(data []byte, what string, into any) error {
	if err := manifest.CheckLimits(data); err != nil {
		return err
	}
	err := yaml.Unmarshal(data, into)
	if err == nil {
		return nil
	}
	if e, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		if e.Field == "" {
			return fmt.Errorf("is not an %s: it needs keys at its top level", what)
		}
		kind, _, _ := strings.Cut(e.Value, " ")
		return fmt.Errorf("%s: must not be of type %s; check its indentation, dashes and quotes", strings.ToLower(e.Field), kind)
	}
	return errors.New(manifest.ExplainYAML(strings.TrimPrefix(err.Error(), "error converting YAML to JSON: yaml: ")))
}

func (ic *InstallConfig) readNetworks(raw rawNetworking) error {
	var cidrs []string
	for _, n := range raw.MachineNetwork {
		cidrs = append(cidrs, n.CIDR)
	}
	if len(cidrs) == 0 {
		cidrs = []string{cmp.Or(raw.MachineCIDR, defaultMachineNetwork.String())}
	}
	for _, cidr := range cidrs {
		prefix, err := netip.ParsePrefix(cidr)
		if err != nil {
			return fmt.Errorf("networking.machineNetwork: %q is not a network such as 10.1.0.0/24", cidr)
		}
		ic.machineNetworks = append(ic.machineNetworks, prefix.Masked())
	}
	return nil
}

func (ic *InstallConfig) readPlatform(p *rawPlatform) error {
	if ic.platform == "ovirt" {
		p.APIVIP, p.APIVIPs = p.OVirtAPIVIP, p.OVirtAPIVIPs
		p.IngressVIP, p.IngressVIPs = p.OVirtIngressVIP, p.OVirtIngressVIPs
	}
	var apiErr, ingressErr, bootstrapErr error
	apiKey, ingressKey := ic.vipKeys()
	ic.api, apiErr = platformVIPs(apiKey, p.APIVIP, p.APIVIPs)
	ic.ingress, ingressErr = platformVIPs(ingressKey, p.IngressVIP, p.IngressVIPs)
	ic.loadBalancer, ic.bgp = p.LoadBalancer.Type, p.BGPVIPConfig
	ic.hosts = parseHosts(p.Hosts)

	if ip := p.BootstrapExternalStaticIP; ip != "" {
		ic.bootstrapIP, bootstrapErr = parseAddr(ic.key("bootstrapExternalStaticIP"), ip)
	}
	// vSphere lists the bootstrap machine among the hosts.
	for _, m := range ic.hosts {
		if m.role == "bootstrap" && len(m.addresses) > 0 {
			ic.bootstrapIP = m.addresses[0].Addr()
		}
	}
	return errors.Join(apiErr, ingressErr, bootstrapErr)
}

// vipKeys returns the platform's keys for one VIP. Those for a list have an s at the end.
func (ic *InstallConfig) vipKeys() (api, ingress string) {
	if ic.platform == "ovirt" {
		return ic.key("api_vip"), ic.key("ingress_vip")
	}
	return ic.key("apiVIP"), ic.key("ingressVIP")
}

// key is the full path of one of the platform's keys.
func (ic *InstallConfig) key(name string) string { return "platform." + ic.platform + "." + name }

// platformVIPs joins a list of VIPs with its deprecated singular key, as the installer does.
func platformVIPs(key, single string, list []string) ([]netip.Addr, error) {
	vips, err := parseAddrs(key+"s", list)
	if err != nil || single == "" {
		return vips, err
	}
	vip, err := parseAddr(key, single)
	switch {
	case err != nil:
		return nil, err
	case len(vips) == 0:
		return []netip.Addr{vip}, nil
	case !slices.Contains(vips, vip):
		return nil, fmt.Errorf("%s: %s is not in %ss; remove this deprecated key", key, vip, key)
	}
	return vips, nil
}

func parseAddr(key, text string) (netip.Addr, error) {
	addr, err := netip.ParseAddr(strings.TrimSpace(text))
	if err != nil {
		return addr, fmt.Errorf("%s: %q is not an IP address", key, text)
	}
	return addr, nil
}

func parseAddrs(key string, list []string) ([]netip.Addr, error) {
	var addrs []netip.Addr
	for _, text := range list {
		addr, err := parseAddr(key, text)
		if err != nil {
			return nil, err
		}
		addrs = append(addrs, addr)
	}
	return addrs, nil
}

// The keys that the installer takes, in lower case since it ignores case.
var (
	topLevelKeys = strings.Fields(`apiversion kind metadata additionaltrustbundle additionaltrustbundlepolicy sshkey
		basedomain networking controlplane arbiter compute platform pullsecret proxy imagecontentsources
		imagedigestsources publish operatorpublishingstrategy fips cpupartitioningmode credentialsmode
		bootstrapinplace capabilities featureset featuregates osimagestream`)
	baremetalKeys = strings.Fields(`libvirturi clusterprovisioningip provisioninghostip bootstrapprovisioningip
		externalbridge externalmacaddress provisioningnetwork provisioningbridge provisioningmacaddress
		provisioningnetworkinterface provisioningnetworkcidr provisioningdhcpexternal provisioningdhcprange
		provisioningnetworkgateway hosts defaultmachineplatform apivip apivips ingressvip ingressvips
		bootstraposimage clusterosimage bootstrapexternalstaticip bootstrapexternalstaticgateway loadbalancer
		dnsrecordstype bootstrapexternalstaticdns additionalntpservers bmcverifyca bgpvipconfig`)
	hostKeys = strings.Fields(`name bmc role bootmacaddress hardwareprofile rootdevicehints bootmode networkconfig bgppeers`)
)

// readKeys notes the keys that the installer's strict parser would stop at.
func (ic *InstallConfig) readKeys(data []byte) {
	var top map[string]any
	ic.repeatedKeys = yaml.UnmarshalStrict(data, &top) != nil
	if ic.repeatedKeys {
		_ = yaml.Unmarshal(data, &top) // The caller has already parsed data this way.
	}
	// check notes the unknown keys of a mapping, and returns the mapping.
	check := func(prefix string, value any, known []string) map[string]any {
		fields, _ := value.(map[string]any)
		for _, key := range slices.Sorted(maps.Keys(fields)) {
			if !slices.Contains(known, strings.ToLower(key)) {
				// With no space after its colon, a key takes in its value, which may be secret.
				name, _, _ := strings.Cut(key, ":")
				ic.unknownKeys = append(ic.unknownKeys, prefix+name)
			}
		}
		return fields
	}
	platform, _ := check("", top, topLevelKeys)["platform"].(map[string]any)
	check("platform.none.", platform["none"], nil)
	hosts, _ := check(ic.key(""), platform["baremetal"], baremetalKeys)["hosts"].([]any)
	for i, host := range hosts {
		check(ic.key(fmt.Sprintf("hosts[%d].", i)), host, hostKeys)
	}
}
