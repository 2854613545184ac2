{{define "powerVS"}}
{{- with .}}
  powerVS:
    workspaceCRN: {{json .WorkspaceCRN}}
    apiKeySecretRef: {name: ibm-cloud, key: apiKey}
    privateEndpoints: {{.PrivateEndpoints}}
{{- end}}
{{- end -}}
# One anyvip config for every node. Check your edits with "anyvip validate".
#
{{- if .PowerVS}}
# One node owns each VIP, and points a static route of the PowerVS workspace at
# itself. The VIPs must be outside the workspace's subnets.
---
# This is the IBM Cloud API key: keep this file private.
apiVersion: v1
kind: Secret
metadata:
  name: ibm-cloud
  namespace: anyvip-system
stringData:
  apiKey: {{json .PowerVS.APIKey}}
{{- else if not .Peers}}
# There is no BGPPeer, so each VIP must be inside the nodes' own subnet. One node
# owns it, and answers ARP or NDP for it. Keep the VIPs out of DHCP's range.
{{- else}}
# A peer applies to the nodes that can reach it directly, so list the switches
# of all racks{{if .OpenShift}}, the bootstrap machine's included{{end}}.
{{- end}}
{{- range .Peers}}
---
apiVersion: anyvip.dev/v1alpha1
kind: BGPPeer
metadata:
  name: {{.Name}}
spec:
{{- if .DefaultGateway}}
  # Each node peers with its own default gateways.
  defaultGateway: true
{{- else if .Address}}
  address: {{json .Address}}
{{- else}}
  # Unnumbered: each node peers with the router on every link that matches.
  interface: {{json .Interface}}
{{- end}}
  localASN: {{$.LocalASN}}
{{- with .ASN}}
  peerASN: {{.}}
{{- else}}
  # With no peerASN, any AS but our own is accepted.
{{- end}}
{{- with .Port}}
  port: {{.}}
{{- end}}
{{- if eq .Multihop "true"}}
  # Every node uses a multihop peer, unless sourceSubnet or nodeSelector limits it.
  multihop: true
{{- end}}
{{- if .Password}}
  passwordSecretRef: {name: bgp-passwords, key: {{.Name}}}
{{- end}}
{{- with .HoldTime}}
  holdTime: {{json .}}
{{- end}}
{{- with .KeepaliveTime}}
  keepaliveTime: {{json .}}
{{- end}}
{{- if eq .BFD "false"}}
  # Without BFD, a dead node draws traffic until the hold time has passed.
  bfd: {enabled: false}
{{- end}}
{{- end}}
{{- with .Passwords}}
---
# These are the BGP passwords: keep this file private.
apiVersion: v1
kind: Secret
metadata:
  name: bgp-passwords
  namespace: anyvip-system
stringData:
{{- range .}}
  {{.Name}}: {{json .Password}}
{{- end}}
{{- end}}
---
apiVersion: anyvip.dev/v1alpha1
kind: VIPAdvertisement
metadata:
{{- if .OpenShift}}
  # The bootstrap machine announces the one with this name.
{{- end}}
  name: api
spec:
  addresses: {{json .API}}
{{- template "powerVS" .PowerVS}}
  nodeSelector:
    matchExpressions:
      - {key: node-role.kubernetes.io/control-plane, operator: Exists}
{{- if .OpenShift}}
  # The masters rank below the bootstrap machine, which alone serves Ironic and
  # the first Ignition configs. It does no harm once that machine is gone.
  standby: 1
{{- end}}
{{- with .Communities}}
  communities: {{json .}}
{{- end}}
  healthChecks:
    # Quick: is this API server up, and not shutting down?
    - http:
        url: https://localhost:{{.APIPort}}/readyz?exclude=etcd&exclude=etcd-readiness
    # Patient: can it reach etcd? A short stall there hits all nodes alike.
{{- if .OpenShift}}
    # OpenShift leaves etcd out of /readyz, and keeps it in /livez.
{{- end}}
    - http:
        url: https://localhost:{{.APIPort}}/{{if .OpenShift}}livez{{else}}readyz{{end}}
      interval: 1s
      timeout: 5s
      failureThreshold: 10
{{- with .Ingress}}
---
apiVersion: anyvip.dev/v1alpha1
kind: VIPAdvertisement
metadata:
  name: ingress
spec:
  addresses: {{json .}}
{{- template "powerVS" $.PowerVS}}
  # There is no nodeSelector: the VIP follows the router, to workers, infra
  # nodes or the masters of a compact cluster.
{{- with $.Communities}}
  communities: {{json .}}
{{- end}}
  healthChecks:
    # Every shard answers this URL; only the default router's certificate has this name.
    - http:
        url: https://localhost:1936/healthz/ready
        serverName: router-internal-default.openshift-ingress.svc
{{- end}}
