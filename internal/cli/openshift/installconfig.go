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
	pxe             bool
	bootstrapIP     netip.Addr
	hosts           []machine
	bgp             *bgpVIPConfig
	unknownKeys     []string
	repeatedKeys    bool
}

// machine is an entry of platform.baremetal.hosts.
type machine struct {
	name      string
	addresses []netip.Prefix // static ones, each with its subnet's length
	peers     []bgpPeer
}

// The raw types are decoded with the installer's own library, so that a file means the same to both.
type (
	rawInstallConfig struct {
		Networking struct {
			MachineCIDR    string
			MachineNetwork []struct{ CIDR string }
		}
		Platform map[string]*rawPlatform
	}
	rawPlatform struct {
		APIVIP, IngressVIP        string
		APIVIPs, IngressVIPs      []string
		LoadBalancer              struct{ Type string }
		ProvisioningNetwork       string
		BootstrapExternalStaticIP string
		BGPVIPConfig              *bgpVIPConfig
		Hosts                     []rawHost
	}
	rawHost struct {
		Name          string
		BGPPeers      []bgpPeer
		NetworkConfig struct {
			Interfaces []struct{ IPv4, IPv6 nmstateIP }
		}
	}
	nmstateIP struct {
		Address []struct {
			IP           string
			PrefixLength json.Number `json:"prefix-length"`
		}
	}
)

// ReadInstallConfig parses an install-config.yaml.
func ReadInstallConfig(r io.Reader) (*InstallConfig, error) {
	data, err := readAtMost(r, maxInstallConfig)
	if err != nil {
		return nil, err
	}
	var raw rawInstallConfig
	if err := decode(data, &raw); err != nil {
		return nil, err
	}
	maps.DeleteFunc(raw.Platform, func(_ string, p *rawPlatform) bool { return p == nil })
	names := slices.Sorted(maps.Keys(raw.Platform))
	if len(names) != 1 {
		return nil, fmt.Errorf("must have exactly one platform, such as \"baremetal\" or \"none: {}\", but has %q", names)
	}
	p := raw.Platform[names[0]]
	ic := &InstallConfig{platform: strings.ToLower(names[0]), loadBalancer: p.LoadBalancer.Type, bgp: p.BGPVIPConfig}
	ic.pxe = ic.platform == "baremetal" && p.ProvisioningNetwork != "Disabled"
	ic.readKeys(data)
	return ic, errors.Join(ic.readNetworks(&raw), ic.readPlatform(p))
}

// decode rewords the library's errors, some of which quote the file's secrets.
func decode(data []byte, into any) error {
	if err := manifest.CheckLimits(data); err != nil {
		return err
	}
	err := yaml.Unmarshal(data, into)
	if err == nil {
		return nil
	}
	if e, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		if e.Field == "" {
			return errors.New("is not an install-config: it needs keys such as platform at its top level")
		}
		kind, _, _ := strings.Cut(e.Value, " ")
		return fmt.Errorf("%s: must not be of type %s; check its indentation, dashes and quotes", strings.ToLower(e.Field), kind)
	}
	return errors.New(manifest.ExplainYAML(strings.TrimPrefix(err.Error(), "error converting YAML to JSON: yaml: ")))
}

func (ic *InstallConfig) readNetworks(raw *rawInstallConfig) error {
	var cidrs []string
	for _, n := range raw.Networking.MachineNetwork {
		cidrs = append(cidrs, n.CIDR)
	}
	if len(cidrs) == 0 {
		cidrs = []string{cmp.Or(raw.Networking.MachineCIDR, "10.0.0.0/16")} // the installer's default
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

func (ic *InstallConfig) readPlatform(p *rawPlatform) (err error) {
	if ic.api, err = platformVIPs(ic.key("apiVIP"), p.APIVIP, p.APIVIPs); err != nil {
		return err
	}
	if ic.ingress, err = platformVIPs(ic.key("ingressVIP"), p.IngressVIP, p.IngressVIPs); err != nil {
		return err
	}
	if ip := p.BootstrapExternalStaticIP; ip != "" {
		if ic.bootstrapIP, err = parseAddr(ic.key("bootstrapExternalStaticIP"), ip); err != nil {
			return err
		}
	}
	for _, h := range p.Hosts {
		m := machine{name: h.Name, peers: h.BGPPeers}
		for _, link := range h.NetworkConfig.Interfaces {
			for _, a := range slices.Concat(link.IPv4.Address, link.IPv6.Address) {
				// NMState is free-form; what is wrong in it is for the installer to say.
				if prefix, err := netip.ParsePrefix(a.IP + "/" + a.PrefixLength.String()); err == nil && prefix.Addr().IsGlobalUnicast() {
					m.addresses = append(m.addresses, prefix)
				}
			}
		}
		ic.hosts = append(ic.hosts, m)
	}
	return nil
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
