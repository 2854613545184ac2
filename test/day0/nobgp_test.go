package day0

import (
	"path/filepath"
	"strings"
	"testing"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/hostfiles"
	"anyvip.dev/anyvip/internal/spec/manifest"
	"anyvip.dev/anyvip/test/ibmcloud"
	"anyvip.dev/anyvip/test/lab"
)

func TestRenderPreparesAnInstallWithoutBGP(t *testing.T) {
	t.Parallel()
	const userProvisioned = "controlPlane: {architecture: ppc64le}\nnetworking: {machineNetwork: [{cidr: 10.1.0.0/24}]}\nplatform: {none: {}}\n"
	keyFile := write(t, filepath.Join(t.TempDir(), "key.json"), `{"apikey": "`+ibmcloud.APIKey+`"}`)
	for name, flags := range map[string][]string{
		"layer 2": {"--api-vip=10.1.0.100", "--ingress-vip=10.1.0.101"},
		"PowerVS": {"--api-vip", lab.VIP, "--ingress-vip", ingressVIP, "--powervs-workspace", ibmcloud.CRN, "--powervs-api-key-file", keyFile},
	} {
		t.Run(name, func(t *testing.T) {
			i := &installer{t: t, dir: t.TempDir(), image: anyImage}
			path := write(t, filepath.Join(i.dir, "install-config.yaml"), userProvisioned)
			config := mustAnyvip(t, append([]string{"init", "--install-config", path, "--sibling=10.1.0.9,10.1.0.11"}, flags...)...)
			i.config = write(t, filepath.Join(t.TempDir(), "anyvip.yaml"), config)
			wantText(t, mustAnyvip(t, "validate", i.config), "valid: 0 BGPPeer, 2 VIPAdvertisement")
			i.createManifests()
			i.mustRender()
			i.createIgnitionConfigs("{}")
			i.mustRender()

			for host, ignition := range map[string]string{"bootstrap": i.bootstrap(), "master": poolIgnition(t, i.bootstrap(), "master")} {
				objects, err := manifest.Parse(host, strings.NewReader(unpack(t, ignition)[hostfiles.ConfigPath]))
				lab.Must(t, err)
				c := objects.Config
				wantText(t, string(c.Secrets[v1alpha1.SiblingSecret][v1alpha1.SiblingAddresses]), "10.1.0.9 10.1.0.11")
				key := ""
				if workspace := c.Advertisements[0].PowerVS; workspace != nil {
					key, _ = c.Secrets.Get(workspace.APIKey)
				}
				if (key == ibmcloud.APIKey) != (name == "PowerVS") {
					t.Errorf("the %s has the API key %q", host, key)
				}
			}

			t.Log("Without the siblings' key, every node would take the VIP for its own.")
			write(t, i.config, config[:strings.LastIndex(config, "---")])
			if _, err := i.render(); err == nil || !strings.Contains(err.Error(), "anyvip add-key") {
				t.Errorf("render says %v", err)
			}
		})
	}
}
