package openshift

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"

	"sigs.k8s.io/yaml"

	"anyvip.dev/anyvip/internal/spec"
)

// PowerVSOptions name a workspace of IBM Power Virtual Server, whose static routes draw the VIPs' traffic.
type PowerVSOptions struct {
	WorkspaceCRN     string
	APIKey           string
	PrivateEndpoints bool
}

const maxAPIKeyFile = 1 << 20

var apiKeyPattern = regexp.MustCompile(`^[-_A-Za-z0-9]{20,200}$`)

// ReadAPIKey parses a file that holds an IBM Cloud API key: the JSON that IBM's console
// and CLI save, or the key alone. An error never quotes the file.
func ReadAPIKey(r io.Reader) (string, error) {
	data, err := readAtMost(r, maxAPIKeyFile)
	if err != nil {
		return "", err
	}
	var saved struct{ APIKey string }
	if yaml.Unmarshal(data, &saved) != nil {
		_ = yaml.Unmarshal(data, &saved.APIKey) // The pattern refuses whatever is not a key.
	}
	if !apiKeyPattern.MatchString(saved.APIKey) {
		return "", errors.New(`must hold an IBM Cloud API key and nothing else, or JSON with the key as "apikey"`)
	}
	return saved.APIKey, nil
}

// powerVSFindings looks for what a workspace's static routes rule out.
func (ic *InstallConfig) powerVSFindings(c spec.Config) (found []Finding) {
	inPowerVS := func(a spec.Advertisement) bool { return a.PowerVS != nil }
	if !slices.ContainsFunc(c.Advertisements, inPowerVS) {
		return nil
	}
	if len(ic.api) > 0 {
		found = append(found, Finding{Fatal: true,
			Problem: fmt.Sprintf("platform %s does not run in PowerVS", ic.platform),
			Fix:     "use \"platform: {none: {}}\", and give the VIPs with --api-vip and --ingress-vip"})
	}
	for _, architecture := range ic.architectures {
		if architecture != "ppc64le" {
			found = append(found, Finding{Fatal: true,
				Problem: fmt.Sprintf("a machine pool has the architecture %.20q, and PowerVS runs only ppc64le", architecture),
				Fix:     "set \"architecture: ppc64le\" under controlPlane and under each entry of compute"})
			break
		}
	}
	for _, a := range c.Advertisements {
		for _, vip := range a.Addresses {
			subnet, inSubnet := containing(slices.Concat(ic.hostSubnets(), ic.rackNetworks(c)), vip)
			if inSubnet && inPowerVS(a) {
				found = append(found, Finding{Fatal: true,
					Problem: fmt.Sprintf("VIP %s is inside %s, and PowerVS routes only addresses outside the workspace's subnets", vip, subnet),
					Fix:     "take the VIPs from a range that belongs to no subnet"})
			}
		}
	}
	return found
}
