package day0

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"anyvip.dev/anyvip/test/lab"
)

// racksOf40 is an install-config with a static address for each host, and the flags that name its racks' switches.
func racksOf40(hosts int) (text string, flags []string) {
	var networks []string
	text = installConfig + "    hosts:\n"
	for i := range hosts {
		rack := fmt.Sprintf("10.1.%d.", i/40)
		if i%40 == 0 {
			networks, flags = append(networks, "{cidr: "+rack+"0/24}"), append(flags, "--peer="+rack+"1=65001", "--peer="+rack+"2=65002")
		}
		text += fmt.Sprintf(`      - name: host-%d
        bmc: {address: "redfish-virtualmedia://bmc-%[1]d.example.com/", username: admin, password: example}
        networkConfig: {interfaces: [{name: eno1, ipv4: {address: [{ip: %s%d, prefix-length: 24}]}}]}
`, i, rack, 10+i%40)
	}
	return strings.Replace(text, "{cidr: 10.0.0.0/13}", strings.Join(networks, ", "), 1), flags
}

// BenchmarkCommands times the commands that work on files, each as a process.
func BenchmarkCommands(b *testing.B) {
	const image = "localhost/anyvip:dev"
	for _, hosts := range []int{6, 2000} {
		fmt.Printf("\n%d hosts\n", hosts)
		i := &installer{t: b, dir: b.TempDir(), image: image}
		text, peers := racksOf40(hosts)
		init := append([]string{"init", "--local-asn=65101", "--install-config", write(b, filepath.Join(i.dir, "install-config.yaml"), text)}, peers...)
		i.config = write(b, filepath.Join(b.TempDir(), "anyvip.yaml"), mustAnyvip(b, init...))
		lab.TimeCommand(b, "init", init...)
		lab.TimeCommand(b, "validate", "validate", i.config)
		lab.TimeCommand(b, "render switch", "render", "switch", "--format=frr", "--config", i.config)
		lab.TimeCommand(b, "render kubeadm", "render", "kubeadm", "--dir", b.TempDir(), "--config", i.config)
		lab.TimeCommand(b, "render systemd", "render", "systemd", "--role=control-plane", "--dir", b.TempDir(), "--config", i.config)
		openshift := []string{"render", "openshift", "--config", i.config, "--dir", i.dir, "--image", image}
		i.createManifests()
		lab.TimeCommand(b, "render openshift, manifests", openshift...)
		i.createIgnitionConfigs("{}")
		lab.TimeCommand(b, "render openshift, Ignition", openshift...)

		// Each cluster has VIPs of its own, and the operator's CRDs as a sample of other objects.
		crds, err := os.ReadFile(filepath.Join(lab.Root(b), "config/crd/bases/anyvip.dev_vipadvertisements.yaml"))
		lab.Must(b, err)
		clusters := []string{"validate", "--clusters"}
		for n := range max(hosts/20, 1) {
			own := strings.NewReplacer("10.200.0.", fmt.Sprintf("10.200.%d.", n), "2001:db8:ff:", fmt.Sprintf("2001:db8:ff:%x:", n+1)).Replace(read(b, i.config))
			clusters = append(clusters, write(b, filepath.Join(b.TempDir(), "all.yaml"), own+string(crds)))
		}
		lab.TimeCommand(b, fmt.Sprint("validate --clusters, of ", len(clusters)-2), clusters...)
	}
}
