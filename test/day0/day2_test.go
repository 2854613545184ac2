package day0

import (
	"path/filepath"
	"strings"
	"testing"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/hostfiles"
	"anyvip.dev/anyvip/internal/spec/manifest"
	"anyvip.dev/anyvip/test/apiserver"
	"anyvip.dev/anyvip/test/clitest"
	"anyvip.dev/anyvip/test/lab"
)

func TestMachineConfigsFollowTheCluster(t *testing.T) {
	t.Parallel()
	api := apiserver.Start(t, apiserver.Options{})
	render := func(flags ...string) (string, error) {
		return clitest.Run("", append([]string{"render", "machineconfigs", "--kubeconfig", api.Admin.Kubeconfig()}, flags...)...)
	}
	wantRefusal := func(want string, flags ...string) {
		t.Helper()
		if out, err := render(flags...); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(out, "MachineConfig") {
			t.Errorf("got %v, want an error with %q and no output:\n%s", err, want, out)
		}
	}

	t.Log("Files that could not bring the API VIP back are not printed.")
	wantRefusal("no BGPPeer", "--image", anyImage)
	api.Apply(lab.Manifest("BGPPeer", "rack1", "address: 10.1.0.1", "localASN: 4200000001", "passwordSecretRef: {name: bgp, key: md5}"))
	wantRefusal(`no Secret "bgp"`, "--image", anyImage)
	api.Admin.MustKubectl(lab.Secret("bgp", "md5", "first")+lab.Secret("other", "key", "unused"), "-n", "anyvip-system", "apply", "-f", "-")
	wantRefusal(`no VIPAdvertisement named "api"`, "--image", anyImage)
	installed := newInstaller(t, anyImage).config
	api.Apply(read(t, installed))
	wantRefusal("give --image")

	t.Log("The MachineConfigs have the present password, and the image of the operator's agents.")
	const upgraded = "registry.example.com/anyvip:v2"
	agents := strings.Replace(read(t, lab.Root(t), "controllers/daemonset.yaml"), "command: [/anyvip-agent]\n", "image: "+upgraded+"\n", 1)
	api.Admin.MustKubectl(strings.Replace(agents, "{maxUnavailable: 0}", "{maxUnavailable: 1}", 1), "-n", "anyvip-system", "apply", "-f", "-")
	api.Admin.MustKubectl(lab.Secret("bgp", "md5", "second"), "-n", "anyvip-system", "apply", "-f", "-")
	printed, err := render()
	lab.Must(t, err)
	for _, pool := range []string{"master", "worker"} {
		ignition := machineConfigOf(t, pool, strings.Split(printed, "\n---\n")...)
		wantText(t, *ignition.Systemd.Units[0].Contents, " "+upgraded+" ")
		objects, err := manifest.Load(write(t, filepath.Join(t.TempDir(), "anyvip.yaml"), unpack(t, toJSON(t, ignition))[hostfiles.ConfigPath]))
		lab.Must(t, err)
		config := objects.Config
		if len(config.Peers) != 2 || len(config.Advertisements) != 2 || config.Secrets["other"] != nil || config.Secrets[v1alpha1.SiblingSecret] == nil {
			t.Fatalf("%s: %+v", pool, config)
		}
		if password, _ := config.Peers[1].Password(config.Secrets); password != "second" || config.Peers[1].LocalASN != 4200000001 {
			t.Errorf("%s: the password is %q, of %+v", pool, password, config.Peers[1])
		}
	}

	t.Log("From a file, they are those of the install.")
	i := newInstaller(t, anyImage)
	i.createManifests()
	i.mustRender()
	printed, err = render("--config", i.config, "--image", anyImage)
	lab.Must(t, err)
	wantText(t, printed, read(t, i.dir, "openshift/99_anyvip_machineconfig_master.yaml"))
}
