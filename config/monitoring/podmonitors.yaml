apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: anyvip-agent
  namespace: anyvip-system
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: anyvip-agent}
  podMetricsEndpoints:
    # The pods declare no port, since two share a node's network during an upgrade.
    - interval: 15s
      relabelings:
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_host_ip], regex: '([^:]+)', replacement: '$1:9179', targetLabel: __address__}
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_host_ip], regex: '(.*:.*)', replacement: '[$1]:9179', targetLabel: __address__}
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: instance}
        - {action: replace, replacement: anyvip-agent, targetLabel: job}
        # Those two pods are one target, and a node's series outlast an upgrade.
        - {action: labeldrop, regex: pod}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: anyvip-manager
  namespace: anyvip-system
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: anyvip-manager}
  podMetricsEndpoints:
    - port: metrics
      relabelings:
        - {action: replace, replacement: anyvip-manager, targetLabel: job}
