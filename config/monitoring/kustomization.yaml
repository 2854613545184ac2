# Scraping, alerts and a dashboard, for the Prometheus Operator. List this folder under
# "components", beside config/default under "resources".
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - podmonitors.yaml
  - rules.yaml
configMapGenerator:
  - name: anyvip-dashboard
    namespace: anyvip-system
    files: [anyvip.json=dashboard.json]
    options:
      disableNameSuffixHash: true
      labels: {grafana_dashboard: "1"}
patches:
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: anyvip-manager, namespace: anyvip-system}
      spec:
        template:
          spec:
            containers:
              - name: manager
                env: [{name: EXPOSE_AGENT_METRICS, value: "true"}]
