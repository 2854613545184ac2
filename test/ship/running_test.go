package ship

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/test/apiserver"
	"anyvip.dev/anyvip/test/lab"
	"anyvip.dev/anyvip/test/release"
)

const (
	dayTwoVIP  = "10.200.0.2"
	serviceVIP = "10.200.1.1"
)

// running is an install with a manager and two nodes. Each has an agent that uses the
// API, and the master has a day-0 agent too.
type running struct {
	*apiserver.Server
	t              *testing.T
	fabric         *lab.Fabric
	master, worker *lab.Server
	dayZero        *lab.Agent
	managerMetrics string
}

func start(t *testing.T) *running {
	r := &running{Server: apiserver.Start(t, apiserver.Options{}), t: t, fabric: lab.NewFabric(t, lab.Options{FeedNodes: true})}
	servers := r.fabric.AddServers(1, 1)
	r.master, r.worker = servers[0], servers[1]
	r.managerMetrics = netip.AddrPortFrom(netip.MustParseAddrPort(r.Address).Addr(), 8080).String()
	r.RunManager(lab.Binary(t, "anyvip-manager"), "--metrics-address", r.managerMetrics)

	dayZero := r.fabric.Peers(lab.PatientBFD) + lab.Advertisement("drainTime: 500ms", "nodeSelector: {matchLabels: {name: n1}}")
	r.dayZero = r.master.StartAgent(dayZero, "--node-labels=name=n1")
	r.fabric.Spine.WaitVia(lab.VIP, "n1")
	r.Apply(r.fabric.Peers(lab.PatientBFD, "acceptDefaultRoute: true") +
		lab.Manifest("VIPAdvertisement", "day-two", "addresses: ["+dayTwoVIP+"]", "alwaysHealthy: true", "drainTime: 500ms") +
		lab.Manifest("VIPAdvertisement", "services", "services: {}", "drainTime: 500ms") +
		lab.Manifest("AddressPool", "pool", "cidrs: [10.200.1.0/24]") + service(1))
	for s, files := range map[*lab.Server]string{r.master: dayZero, r.worker: ""} {
		r.Apply(fmt.Sprintf("apiVersion: v1\nkind: Node\nmetadata: {name: %s, labels: {name: %[1]s}}", s.Name))
		// These stand in for kube-proxy.
		s.Serve(10256)
		s.Nft(fmt.Sprintf("table ip proxy { chain out { type nat hook output priority -100; ip daddr { 10.200.1.0/24, %s } tcp dport { 80, 443 } dnat to %s:10256; }; }",
			apiserver.ServiceIP, s.Addr))
		s.Agent = s.StartAgent(files, "--kubeconfig", r.Agent(s.Name).At(r.Relay(s.Host, 6443).Address).Kubeconfig())
	}
	r.fabric.Spine.WaitVia(dayTwoVIP, "n1", "n2")
	r.fabric.Spine.WaitVia(serviceVIP, "n1", "n2")
	return r
}

// service writes a Service with an endpoint, as its controllers would.
func service(n int) string {
	return fmt.Sprintf(`---
apiVersion: v1
kind: Service
metadata: {name: s%[1]d, namespace: default, annotations: {%s: 10.200.1.%[1]d}}
spec: {type: LoadBalancer, loadBalancerClass: %[3]s, ports: [{port: 80}]}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: s%[1]d, namespace: default, labels: {kubernetes.io/service-name: s%[1]d}}
addressType: IPv4
endpoints: [{addresses: [10.244.0.1], nodeName: n1, conditions: {ready: true}}]
`, n, v1alpha1.ServiceAddressesAnnotation, v1alpha1.LoadBalancerClass)
}

func TestRunningInstall(t *testing.T) {
	t.Parallel()
	r := start(t)
	r.checkCLI()
	r.checkMetrics()
	// In the order of Helm and OLM, which leave the resources in place.
	r.checkUninstall("clusterrolebinding/anyvip-agent", "rolebinding/anyvip-agent", "serviceaccount/anyvip-agent")
}

func TestDeletingTheNamespaceUninstalls(t *testing.T) {
	if testing.Short() {
		t.Skip("test/e2e does it too")
	}
	t.Parallel()
	start(t).checkUninstall("namespace/anyvip-system")
}

func (r *running) checkCLI() {
	t, kubeconfig := r.t, "--kubeconfig="+r.Admin.Kubeconfig()
	for args, want := range map[string]string{
		"__complete why " + kubeconfig + " d":              "day-two\n",
		"__complete why " + kubeconfig + " 10.":            dayTwoVIP,
		"__complete why " + kubeconfig + " api --node n":   "n1\nn2\n",
		"__complete drain " + kubeconfig + " n":            "n1\nn2\n",
		"__complete status " + kubeconfig + " --context t": "test\n",
		"completion zsh":                   "#compdef anyvip",
		"status -o yaml " + kubeconfig:     "name: day-two",
		"status --as nobody " + kubeconfig: `User "nobody" cannot list`,
		"status --server https://" + r.Address + " --certificate-authority " + r.CAFile + " --token " + r.Admin.Config.BearerToken: "nodes reporting",
	} {
		if out, _ := anyvip(t, "", "", strings.Fields(args)...); !strings.Contains(out, want) {
			t.Errorf("anyvip %s: want %q in:\n%s", args, want, out)
		}
	}

	status := lab.Binary(t, "anyvip") + " status --state-dir " + r.master.StateDir()
	for env, want := range map[string]bool{"NO_COLOR=": true, "NO_COLOR=1": false} {
		// script gives the command a terminal.
		out := release.Run(t, "", "env", "TERM=xterm", env, "script", "--quiet", "--command", status, "/dev/null")
		wantEqual(t, "colour on a terminal with "+env, strings.Contains(out, "\x1b[32mAnnounced"), want)
	}
	watch := r.master.Start(lab.Binary(t, "anyvip"), append(strings.Fields(status)[1:], "--watch")...)
	r.fabric.Until("the watch has begun", func() bool { return strings.Contains(watch.Log(), "Announced") })
	r.master.Backend.Kill()
	r.fabric.Until("the watch shows the fault", func() bool { return strings.Contains(watch.Log(), "BackendRefused") })
	r.master.Backend.Restore()
	wantEqual(t, "escapes in a pipe", strings.Contains(watch.Log(), "\x1b"), false)
}

func (r *running) checkMetrics() {
	// Some series exist only after a fault.
	r.fabric.Spine.Ask("clear bgp *")
	r.master.WriteFile("config/broken.yaml", "{")
	apiserver.Eventually(r.t, "all metrics in use are exported", func() error {
		page, err := scrape(r.managerMetrics)
		if err != nil {
			return err
		}
		return missingMetrics(r.t, page+r.master.Page("/metrics"))
	})
	r.master.WriteFile("config/broken.yaml", "# mended")

	var services string
	for n := 2; n <= 20; n++ {
		services += service(n)
	}
	r.Apply(services)
	r.fabric.Spine.WaitVia("10.200.1.20", "n1", "n2")
	managerPage, err := scrape(r.managerMetrics)
	lab.Must(r.t, err)
	if page := r.master.Page("/metrics") + managerPage; strings.Contains(page, "10.200.1.") || strings.Contains(page, `s20"`) {
		r.t.Errorf("there are series for single Services:\n%s", page)
	}
}

// checkUninstall deletes objects, and stops the pods' agents as the kubelet then would.
func (r *running) checkUninstall(objects ...string) {
	spine := r.fabric.Spine
	spine.WaitVia(lab.VIP, "n1")
	ownDefault := func(s *lab.Server) bool { return strings.Contains(s.IP("route show default"), "proto 179") }
	r.fabric.Until("the worker has the switch's default route", func() bool { return ownDefault(r.worker) })
	// After the uninstall, nothing could lift this.
	r.Admin.MustKubectl("", "annotate", "node/n1", v1alpha1.DrainAnnotationPrefix+"admin=forgotten")
	spine.WaitVia(lab.VIP)

	r.Admin.MustKubectl("", append([]string{"delete", "--wait=false", "--namespace=anyvip-system"}, objects...)...)
	spine.WaitVia(dayTwoVIP)
	spine.WaitVia(lab.VIP, "n1")
	r.master.Agent.Stop()
	r.worker.Agent.Stop()

	status := r.dayZero.WaitStatus(func(s v1alpha1.NodeStatus) bool { return len(s.VIPs) > 0 && s.VIPs[0].State == v1alpha1.VIPAnnounced })
	for _, vip := range status.VIPs {
		wantEqual(r.t, "what the day-0 agent serves", vip.Advertisement, "api")
	}
	r.fabric.Client.WaitAnswers(lab.URL, "n1")
	spine.WaitVia(serviceVIP)
	for _, s := range []*lab.Server{r.master, r.worker} {
		r.fabric.Until("nothing of day 2 is left on "+s.Name, func() bool { return !s.HasAddress(dayTwoVIP) && !ownDefault(s) })
	}
	if links := r.worker.IP("link show"); strings.Contains(links, "anyvip0") {
		r.t.Errorf("the worker is left with:\n%s", links)
	}
	finalizers := r.Admin.MustKubectl("", "get", "anyvip,services,nodes", "--all-namespaces", "--output=jsonpath={.items[*].metadata.finalizers}")
	wantEqual(r.t, "finalizers", strings.TrimSpace(finalizers), "")
}
