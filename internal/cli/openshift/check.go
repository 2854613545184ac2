package openshift

import (
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"anyvip.dev/anyvip/internal/agent/decide"
	"anyvip.dev/anyvip/internal/hostfiles"
	"anyvip.dev/anyvip/internal/spec"
)

func apiAdvertisement(c spec.Config) (spec.Advertisement, error) {
	i := slices.IndexFunc(c.Advertisements, func(a spec.Advertisement) bool { return a.Name == decide.BootstrapAdvertisement })
	if i < 0 {
		return spec.Advertisement{}, fmt.Errorf("there is no VIPAdvertisement named %q, which is the one that holds the API VIP", decide.BootstrapAdvertisement)
	}
	return c.Advertisements[i], nil
}

// checkConfig refuses a config with which the install would hang, and returns the lesser findings. ic may be nil.
func checkConfig(c *hostfiles.Config, ic *InstallConfig) (warnings []Finding, err error) {
	api, err := apiAdvertisement(c.Spec)
	if err != nil {
		return nil, err
	}
	if err := checkAPI(api, c.Spec, ic); err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(api.Checks, seesEtcd) {
		warnings = append(warnings, Finding{
			Problem: "no health check of VIPAdvertisement api would notice that a master has lost etcd, since OpenShift leaves etcd out of /readyz",
			Fix:     "point a check with a failureThreshold of 10 at https://localhost:6443/livez"})
	}
	if ic == nil {
		return warnings, nil
	}
	errs := []error{ic.checkAgainst(c.Spec, api)}
	for _, f := range ic.findings(c.Spec) {
		if f.Fatal {
			errs = append(errs, errors.New(f.String()))
		} else {
			warnings = append(warnings, f)
		}
	}
	return warnings, errors.Join(errs...)
}

func checkAPI(api spec.Advertisement, c spec.Config, ic *InstallConfig) error {
	isRouted := func(vip netip.Addr) bool { return ic == nil || !ic.isLayer2(vip, c) }
	// If the config has no peers at all, vipFindings judges it.
	needsPeer := len(c.Peers) > 0 && api.PowerVS == nil && slices.ContainsFunc(api.Addresses, isRouted)
	switch {
	case api.Standby == 0:
		return errors.New(`VIPAdvertisement api needs "standby: 1", or masters would draw traffic that only the bootstrap machine can serve`)
	case !api.Nodes.Matches(master.Labels):
		return fmt.Errorf("VIPAdvertisement api does not select the masters, whose only labels before they join are %s", master.Labels)
	case len(api.Checks) == 0:
		return errors.New("VIPAdvertisement api needs healthChecks, or the bootstrap machine would never give up the VIP")
	case api.Suspend:
		return errors.New("VIPAdvertisement api is suspended")
	case needsPeer && !slices.ContainsFunc(c.Peers, func(p spec.Peer) bool { return p.Nodes.Matches(master.Labels) && api.Peers.Matches(p.Labels) }):
		return fmt.Errorf("no BGPPeer both carries VIPAdvertisement api and selects the masters, whose only labels before they join are %s", master.Labels)
	}
	return nil
}

// seesEtcd reports whether a check of OpenShift's API server fails when that cannot reach etcd.
func seesEtcd(c spec.Check) bool {
	u, err := url.Parse(c.URL)
	if err != nil {
		return false
	}
	endpoint := strings.TrimSuffix(u.Path, "/etcd")
	return (endpoint == "/livez" || endpoint == "/healthz") && !slices.Contains(u.Query()["exclude"], "etcd")
}

// checkAgainst refuses an install-config that the installer has accepted, but that cannot work with c.
func (ic *InstallConfig) checkAgainst(c spec.Config, api spec.Advertisement) error {
	errs := []error{ic.checkPlatform()}
	if ic.bgp != nil {
		errs = append(errs, fmt.Errorf("%s starts a second BGP speaker: remove it and create the manifests again", ic.key("bgpVIPConfig")))
	}
	for _, vip := range ic.api {
		if !slices.Contains(api.Addresses, vip) {
			errs = append(errs, fmt.Errorf("the cluster's API VIP %s is not among the addresses of VIPAdvertisement api", vip))
		}
	}
	for _, vip := range ic.ingress {
		if !slices.Contains(staticVIPs(c), vip) {
			errs = append(errs, fmt.Errorf("the cluster's ingress VIP %s is in no VIPAdvertisement", vip))
		}
	}
	return errors.Join(errs...)
}
