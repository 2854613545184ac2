package openshift

import (
	"bytes"
	_ "embed"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"text/template"

	"anyvip.dev/anyvip/internal/hostfiles"
	"anyvip.dev/anyvip/internal/spec"
	"anyvip.dev/anyvip/internal/spec/manifest"
)

// InitOptions are the flags of "anyvip init".
type InitOptions struct {
	// InstallConfig is nil for a cluster other than OpenShift.
	InstallConfig        *InstallConfig
	APIVIPs, IngressVIPs []string
	APIPort              uint16
	// Peers are each ADDRESS or ADDRESS=ASN.
	Peers              []string
	PeerInterfaces     []string
	PeerDefaultGateway bool
	// PeerASN is for the peers that have none of their own; 0 accepts any.
	PeerASN, LocalASN uint32
	// Siblings are addresses of nodes, besides those that the installer's files give.
	Siblings []string
	// PowerVS is nil for a cluster that runs elsewhere.
	PowerVS *PowerVSOptions
}

// maxListedHosts keeps the list of siblings short. Each node that answers names the others.
const maxListedHosts = 32

//go:embed templates/anyvip.yaml
var firstConfigText string

var firstConfig = template.Must(template.New("").Funcs(hostfiles.TemplateFuncs).Parse(firstConfigText))

// initData fills in the template of a first config.
type initData struct {
	OpenShift    bool
	API, Ingress []netip.Addr
	APIPort      uint16
	LocalASN     string
	Peers        peerList
	Passwords    peerList
	Communities  []string
	PowerVS      *PowerVSOptions
}

// Init returns a commented, valid config, and what must change in the install-config.
func Init(o InitOptions) ([]byte, []Finding, error) {
	ic := o.InstallConfig
	d := initData{OpenShift: ic != nil, APIPort: o.APIPort, PowerVS: o.PowerVS}
	if err := o.setVIPs(&d); err != nil {
		return nil, nil, err
	}
	var err error
	if d.Peers, err = o.peers(); err != nil {
		return nil, nil, err
	}
	d.Passwords = slices.DeleteFunc(slices.Clone(d.Peers), func(p *peer) bool { return p.Password == "" })
	if ic != nil && ic.bgp != nil {
		d.LocalASN, d.Communities = ic.bgp.LocalASN.String(), ic.bgp.Communities
	}
	if o.LocalASN != 0 {
		d.LocalASN = fmt.Sprint(o.LocalASN)
	}
	if err := o.checkPeers(d); err != nil {
		return nil, nil, err
	}
	siblings, err := spec.ParseAddressList(strings.Join(o.Siblings, " "))
	if err != nil {
		return nil, nil, fmt.Errorf("--sibling: %w", err)
	}

	var out bytes.Buffer
	if err := firstConfig.Execute(&out, d); err != nil {
		return nil, nil, err
	}
	out.WriteString(hostfiles.SiblingSecret(append(siblings, ic.hostAddresses()...)))
	text := out.Bytes()
	objects, err := manifest.Parse("", bytes.NewReader(text))
	if faults, ok := errors.AsType[manifest.Errors](err); ok {
		for i := range faults {
			faults[i].Line = 0 // The user never sees the text that these lines are in.
		}
		return nil, nil, faults
	}
	if _, err := hostfiles.NewConfig(objects); err != nil || ic == nil {
		return text, nil, err
	}
	return text, slices.Concat(ic.keyFindings(), ic.findings(objects.Config)), nil
}

// checkPeers refuses half of what BGP needs. With none of it, the VIPs are in the nodes' subnet or in PowerVS.
func (o *InitOptions) checkPeers(d initData) error {
	hasPeers, hasASN := len(d.Peers) > 0, d.LocalASN != "" || o.PeerASN != 0
	switch {
	case o.PowerVS != nil && (hasPeers || hasASN):
		return errors.New("a virtual machine in PowerVS cannot speak BGP: leave out the peers and AS numbers")
	case hasASN && !hasPeers:
		return errors.New("there are no peers: name the racks' switches with --peer, --peer-interface or --peer-default-gateway, " +
			"or leave out the AS numbers if the VIPs are inside the nodes' own subnet")
	case hasPeers && d.LocalASN == "":
		return errors.New("give the nodes' AS number with --local-asn")
	}
	return nil
}

// hostAddresses returns a static address of each host that has one, from the machine network
// if possible. The rendezvous host's comes first, since the files give it even if it is from DHCP.
func (ic *InstallConfig) hostAddresses() (addresses []netip.Addr) {
	if ic == nil {
		return nil
	}
	if ic.agentBased && ic.bootstrapIP.IsValid() {
		addresses = append(addresses, ic.bootstrapIP)
	}
	for _, host := range ic.hosts {
		if len(host.addresses) == 0 {
			continue
		}
		best := host.addresses[max(slices.IndexFunc(host.addresses, ic.addressInMachineNetwork), 0)].Addr()
		if !slices.Contains(addresses, best) {
			addresses = append(addresses, best)
		}
	}
	return addresses[:min(len(addresses), maxListedHosts)]
}

// setVIPs fills in d's VIPs, from the install-config or else from the flags.
func (o *InitOptions) setVIPs(d *initData) (err error) {
	if d.API, err = parseAddrs("--api-vip", o.APIVIPs); err != nil {
		return err
	}
	if d.Ingress, err = parseAddrs("--ingress-vip", o.IngressVIPs); err != nil {
		return err
	}
	ic := o.InstallConfig
	switch {
	case ic == nil && len(d.API) == 0:
		return errors.New("give --install-config for OpenShift, or --api-vip for any other cluster")
	case ic == nil && len(d.Ingress) > 0:
		return errors.New("--ingress-vip is for OpenShift's router and needs --install-config; for another ingress, add a VIPAdvertisement with its own health check")
	case ic == nil:
		return nil
	}
	if err := ic.checkPlatform(); err != nil {
		return err
	}
	if len(ic.api) > 0 {
		if d.API != nil && !sameAddrs(d.API, ic.api) || d.Ingress != nil && !sameAddrs(d.Ingress, ic.ingress) {
			return fmt.Errorf("--api-vip and --ingress-vip differ from the VIPs under platform.%s; leave the flags out", ic.platform)
		}
		d.API, d.Ingress = ic.api, ic.ingress
	}
	if len(d.API) == 0 || len(d.Ingress) == 0 {
		return fmt.Errorf("platform %s names no VIPs: give them with --api-vip and --ingress-vip, and point the DNS names api, api-int and *.apps at them", ic.platform)
	}
	for _, vip := range d.API {
		if slices.Contains(d.Ingress, vip) {
			return fmt.Errorf("%s is both the API VIP and the ingress VIP, but different nodes serve them: give each an address of its own", vip)
		}
	}
	return nil
}

// checkPlatform refuses a platform on which anyvip cannot provide the VIPs.
func (ic *InstallConfig) checkPlatform() error {
	hasVIPs := len(ic.api)+len(ic.ingress) > 0
	switch ic.platform {
	case "none", "external":
		if hasVIPs {
			return fmt.Errorf("the installer will refuse VIPs under platform.%s: remove them, and give them with --api-vip and --ingress-vip", ic.platform)
		}
	case "baremetal", "vsphere", "openstack", "nutanix", "powervc", "ovirt":
		// Without VIPs, vSphere is a user-provisioned install.
		if (hasVIPs || ic.platform != "vsphere") && (len(ic.api) == 0 || len(ic.ingress) == 0) {
			apiKey, ingressKey := ic.vipKeys()
			return fmt.Errorf("both %ss and %ss must be set", apiKey, ingressKey)
		}
	case "powervs":
		return errors.New("platform powervs has no VIPs, since the installer sets up IBM's load balancers there; to use anyvip, " +
			"install with \"platform: {none: {}}\" and give --api-vip, --ingress-vip, --powervs-workspace and --powervs-api-key-file")
	case "aws", "azure", "gcp", "ibmcloud", "alibabacloud":
		return fmt.Errorf("platform %s has no VIPs, since the installer sets up the cloud's load balancers there; "+
			"to use anyvip, install with \"platform: {none: {}}\" and give --api-vip and --ingress-vip", ic.platform)
	default:
		// A platform that is newer than this program will do if it has its VIPs under the usual keys.
		if len(ic.api) == 0 || len(ic.ingress) == 0 {
			return fmt.Errorf("platform %.40q is not one that anyvip knows, and lacks apiVIPs or ingressVIPs: check its spelling", ic.platform)
		}
	}
	return nil
}

func sameAddrs(a, b []netip.Addr) bool {
	sorted := func(l []netip.Addr) []netip.Addr { return slices.SortedFunc(slices.Values(l), netip.Addr.Compare) }
	return slices.Equal(sorted(a), sorted(b))
}
