package day0

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"anyvip.dev/anyvip/test/cluster"
	"anyvip.dev/anyvip/test/lab"
)

const (
	tutorialHome = "/var/lib/home"
	tutorialAPI  = "https://" + lab.NearVIP + ":6443/readyz"
	tutorialWeb  = "http://10.1.0.210/"
	webImage     = "localhost/web:lab"
)

// inTheLab has the images that the lab can run, since it has no registry.
var inTheLab = strings.NewReplacer("registry.example.com/anyvip:v0.1.0", cluster.Image, "--image=nginx", "--image="+webImage, "--target-port=80", "--target-port=8080")

// kubeadmInit stands before kubeadm, which takes the lab's settings only from a file, and then takes few flags.
const kubeadmInit = `#!/bin/sh
test "$1 $2" = "init --control-plane-endpoint" && grep -qx "controlPlaneEndpoint: $3" /etc/kubeadm.yaml &&
	exec %s init "$4" --skip-phases=addon --config /etc/kubeadm.yaml
`

// TestTutorial runs each block of commands in docs/tutorial.md on the hosts that its first line names.
// In between, it does what the text asks for in words.
func TestTutorial(t *testing.T) {
	if testing.Short() {
		t.Skip("takes minutes; make test-long runs it")
	}
	s := lab.NewSegment(t, 0)
	c := &kubeadmCluster{Lab: s.Lab, t: t, endpoint: lab.NearVIP + ":6443"}
	c.prepare([]*lab.Rack{s.Router.Rack, s.Router.Rack, s.Router.Rack}, cluster.GoImage(t, s.Lab, webImage, "./test/cluster/web"))
	first := c.machines[0]
	first.WriteFile("/etc/kubeadm.yaml", c.initConfig())
	for _, m := range c.machines {
		m.WriteFile(tutorialHome+"/install.yaml", s.Client.Run(lab.Tool(t, "kubectl"), "kustomize", filepath.Join(lab.Root(t), "config/default")))
		for name, script := range map[string]string{"sudo": "#!/bin/sh\nexec \"$@\"\n", "kubeadm": fmt.Sprintf(kubeadmInit, lab.Tool(t, "kubeadm"))} {
			lab.Must(t, os.Chmod(m.Path(m.WriteFile("/var/lib/shims/"+name, script)), 0o755))
		}
	}
	blocks := regexp.MustCompile("(?s)```sh\n(# On [^\n]*)\n(.*?)```").FindAllStringSubmatch(read(t, filepath.Join(lab.Root(t), "docs/tutorial.md")), -1)
	path := strings.Join([]string{"/var/lib/shims", "/var/lib/bin", filepath.Dir(lab.Binary(t, "anyvip")), filepath.Dir(lab.Tool(t, "kubectl")), os.Getenv("PATH")}, ":")
	next := func(want ...string) {
		t.Helper()
		hosts, commands := blocks[0][1], inTheLab.Replace(blocks[0][2])
		blocks = blocks[1:]
		var out string
		for _, m := range c.machines {
			if strings.Contains(hosts, m.Name) {
				out += m.Run("env", "--chdir="+tutorialHome, "PATH="+path, "KUBECONFIG=/etc/kubernetes/admin.conf", "sh", "-ec", commands)
			}
		}
		for _, pattern := range want {
			lab.Must(t, lab.Expect(regexp.MustCompile(pattern).MatchString(out), "%s\nprints no %q:\n%s", commands, pattern, out))
		}
	}

	next()
	for _, m := range c.machines[1:] {
		m.WriteFile(tutorialHome+"/anyvip.yaml", read(t, first.Path(tutorialHome+"/anyvip.yaml")))
	}
	next()
	next("kubeadm join " + c.endpoint)
	for _, m := range c.machines[1:] {
		c.kubeadm(m, "join", "--config", m.WriteFile("/etc/kubeadm.yaml", c.joinConfig()))
	}
	for _, m := range c.machines {
		m.StartProxy("/etc/kubernetes/admin.conf")
		for i, other := range c.machines {
			if other != m {
				m.IP("route add 10.244.%d.0/24 via %s", i+1, other.Addr)
			}
		}
	}
	allAnnounce := func() {
		t.Helper()
		c.Until("cp1 has two siblings that announce the VIP", func() bool {
			status, _ := first.Command(lab.Binary(t, "anyvip"), "status", "--state-dir=/var/lib/anyvip").Output()
			return regexp.MustCompile(`(?s)Announced \(owner.*cp2 +\S+ +[1-9].*cp3 +\S+ +[1-9]`).Match(status)
		})
	}
	allAnnounce()
	next(`10.1.0.200 +Announced \(owner cp\d\)`)

	api := s.Client.StartLoad(tutorialAPI, lab.LoadOptions{PerSecond: 10, Timeout: 20 * time.Second})
	next(`api +10.1.0.200 .*nodes announcing`)
	next()
	next("10.1.0.210 +Announced")
	c.kubectl("rollout", "status", "deployment/web", "--timeout=3m")
	c.kubectl("wait", "--for=jsonpath={.status.summary}=3/3 nodes announcing", "vips", "--all", "--timeout=3m")
	web := s.Client.StartLoad(tutorialWeb, lab.LoadOptions{PerSecond: 10, Timeout: 20 * time.Second})
	next("cp2 +10.1.0.200 +Withdrawn +NodeDrained")
	lab.Must(t, api.Finish().Err())
	lab.Must(t, web.Finish().Err())
	lab.Must(t, lab.Expect(len(blocks) == 0, "%d blocks of the tutorial were not run", len(blocks)))

	t.Log("Every node loses power.")
	c.cyclePower(func() {})
	s.Client.WaitAnswers(tutorialAPI, "kube-apiserver")
	allAnnounce()
}
