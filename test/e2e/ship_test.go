package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/url"
	"path/filepath"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/test/apiserver"
	"anyvip.dev/anyvip/test/cluster"
	"anyvip.dev/anyvip/test/lab"
	"anyvip.dev/anyvip/test/release"
)

type object = map[string]any

// leavesOnlyDay0 runs an uninstall, which the API's clients must not notice.
func (s *site) leavesOnlyDay0(uninstall func()) {
	s.t.Helper()
	s.unnoticed(apiOnly, func() {
		uninstall()
		s.Wait(namespace, "pods", "--all", "--for=delete")
		for _, m := range s.controlPlane {
			s.fabric.Until("the day-0 agent announces only the API's VIP on "+m.Name, func() bool {
				out, code := m.CLI("status", "--state-dir", m.Path("/var/lib/anyvip"))
				return code == 0 && strings.Contains(out, "Announced") && !strings.Contains(out, ingressVIP) && !m.HasAddress(ingressVIP)
			})
		}
		s.fabric.Spine.WaitVia(ingressVIP)
	})
	if links := s.worker.IP("link show"); strings.Contains(links, "anyvip0") {
		s.t.Errorf("the worker is left with:\n%s", links)
	}
}

func (s *site) configure() {
	s.Wait("crd", "--all", "--for=condition=Established")
	s.Kubectl("", "apply", "-k", s.config("samples"))
	s.waitAgents(cluster.Image)
	s.waitHealthy()
}

// throughOLM does with the bundle what OLM does, and so runs the manager with exactly the
// CSV's Deployment and permissions.
func (s *site) throughOLM() {
	dist := release.Manifests(s.t)
	create := func(o object, owners ...metav1.OwnerReference) *release.Object {
		created := &release.Object{Object: o}
		created.SetOwnerReferences(owners)
		if !strings.HasPrefix(created.GetKind(), "Cluster") || created.GetKind() == "ClusterServiceVersion" {
			created.SetNamespace(v1alpha1.DefaultNamespace) // the client drops it where it does not apply
		}
		apiserver.Eventually(s.t, created.GetKind()+" is served", func() error { return s.Client.Create(context.Background(), created) })
		return created
	}
	s.Kubectl("", "create", "-f", filepath.Join(release.OLMCRDs(s.t), "operators.coreos.com_clusterserviceversions.yaml"))
	var csv *release.Object
	for _, o := range release.Parse(s.t, release.Read(s.t, dist, "olm.yaml")+"---\n"+release.Read(s.t, dist, "olm/bundle/manifests/*")) {
		if o.GetKind() == "ClusterServiceVersion" {
			csv = create(o.Object)
		} else if !strings.HasPrefix(o.GetAPIVersion(), "operators.coreos.com/") {
			create(o.Object)
		}
	}
	owner := metav1.OwnerReference{APIVersion: csv.GetAPIVersion(), Kind: csv.GetKind(), Name: csv.GetName(), UID: csv.GetUID()}
	const rbac = "rbac.authorization.k8s.io"
	strategy := release.At(csv.Object, "spec", "install", "spec")
	for _, p := range release.At(strategy, "clusterPermissions").([]any) {
		account := release.At(p, "serviceAccountName")
		meta := func() object {
			return object{"name": fmt.Sprint("csv-", account), "labels": object{"olm.owner": "anyvip"}}
		}
		create(object{"apiVersion": "v1", "kind": "ServiceAccount", "metadata": object{"name": account}}, owner)
		role := create(object{"apiVersion": rbac + "/v1", "kind": "ClusterRole", "metadata": meta(), "rules": release.At(p, "rules")})
		create(object{
			"apiVersion": rbac + "/v1", "kind": "ClusterRoleBinding", "metadata": meta(),
			"roleRef":  object{"apiGroup": rbac, "kind": "ClusterRole", "name": role.GetName()},
			"subjects": []any{object{"kind": "ServiceAccount", "name": account, "namespace": v1alpha1.DefaultNamespace}},
		})
	}
	for _, d := range release.At(strategy, "deployments").([]any) {
		create(object{"apiVersion": "apps/v1", "kind": "Deployment", "metadata": object{"name": release.At(d, "name")}, "spec": release.At(d, "spec")}, owner)
	}
	s.unnoticed(apiOnly, s.configure)

	// The resources stay, and the agents lose their rights before their pods.
	s.leavesOnlyDay0(func() {
		s.Kubectl("", "delete", "clusterrolebindings,clusterroles", "--selector=olm.owner=anyvip")
		s.Kubectl("", "delete", namespace, "clusterserviceversion", csv.GetName())
	})
}

func (s *site) throughHelm() {
	// Helm adopts nothing, so what OLM leaves must go first.
	s.Kubectl("", "delete", "-k", s.config("default"), "--ignore-not-found", "--timeout=3m")
	chart := filepath.Join(release.Manifests(s.t), "anyvip-0.0.0-dev.tgz")
	helm := func(args ...string) {
		s.controlPlane[0].Node.Run(lab.Tool(s.t, "helm"), append(args, namespace, "--kubeconfig="+s.fabric.Kubeconfig(apiURL, "admin", "system:masters"))...)
	}
	s.unnoticed(apiOnly, func() {
		helm("install", "anyvip", chart, "--create-namespace")
		s.configure()
	})
	if _, err := s.fabric.Client.Get("http://" + s.worker.Addr.String() + ":9179/metrics"); err == nil {
		s.t.Error("the metrics are open to the network, and nobody asked")
	}

	for _, kind := range []string{"PodMonitor", "PrometheusRule"} {
		s.Kubectl(fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %[1]ss.monitoring.coreos.com},
			spec: {group: monitoring.coreos.com, scope: Namespaced, names: {kind: %s, plural: %[1]ss}, versions: [{name: v1, served: true, storage: true,
			schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`, strings.ToLower(kind), kind), "create", "-f", "-")
	}
	s.Wait("crd", "--all", "--for=condition=Established")
	helm("upgrade", "anyvip", chart, "--set=monitoring.enabled=true")
	s.checkScraping()
	if _, err := s.fabric.Client.Get("http://" + ingressVIP + ":9179/metrics"); err == nil {
		s.t.Error("the metrics are open on a VIP")
	}
	s.waitAgents(cluster.Image)
	s.leavesOnlyDay0(func() { helm("uninstall", "anyvip") })
}

// checkScraping gives Prometheus the job that its operator makes of the agents' PodMonitor.
func (s *site) checkScraping() {
	monitor := release.Parse(s.t, s.Kubectl("", "get", namespace, "podmonitor/anyvip-agent", "--output=yaml"))[0].Object
	relabelings := []any{
		object{"action": "keep", "source_labels": []string{"__meta_kubernetes_pod_label_app_kubernetes_io_name"}, "regex": release.At(monitor, "spec", "selector", "matchLabels", "app.kubernetes.io/name")},
		object{"source_labels": []string{"__meta_kubernetes_pod_name"}, "target_label": "pod"},
	}
	config, err := json.Marshal(object{"scrape_configs": []object{{
		"job_name": "podMonitor/anyvip-system/anyvip-agent/0", "scrape_interval": "1s",
		"kubernetes_sd_configs": []object{{"role": "pod", "kubeconfig_file": s.fabric.Kubeconfig(apiURL, "admin", "system:masters")}},
		"relabel_configs":       append(relabelings, release.At(monitor, "spec", "podMetricsEndpoints", 0, "relabelings").([]any)...),
	}}})
	lab.Must(s.t, err)
	host := s.fabric.Client
	file := host.WriteFile("prometheus.yaml", strings.NewReplacer("sourceLabels", "source_labels", "targetLabel", "target_label").Replace(string(config)))
	prometheus := host.Start(lab.Tool(s.t, "prometheus"), "--config.file="+file, "--storage.tsdb.path="+filepath.Join(host.Dir, "tsdb"), "--web.listen-address=127.0.0.1:9090")
	defer prometheus.Kill()

	query := url.QueryEscape(`count(anyvip_vip_state{job="anyvip-agent", pod="", instance=~"cp1|cp2|worker", advertisement="ingress", state="Announced"})`)
	apiserver.Eventually(s.t, "Prometheus sees each node announce", func() error {
		response, err := host.Client(lab.Patience).Get("http://127.0.0.1:9090/api/v1/query?query=" + query)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if body, _ := io.ReadAll(response.Body); !strings.Contains(string(body), `,"3"]`) {
			return fmt.Errorf("it answers %s", body)
		}
		return nil
	})
}
