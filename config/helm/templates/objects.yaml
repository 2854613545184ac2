{{- /* objects/ holds what the kustomizations of the same names build. This applies the values to it. */}}
{{- $v := .Values }}
{{- range $part, $wanted := dict "default" true "monitoring" $v.monitoring.enabled "baremetal" $v.baremetal.enabled }}
{{- if $wanted }}
{{- $json := $.Files.Get (printf "objects/%s.json" $part) | replace `"anyvip-system"` (toJson $.Release.Namespace) }}
{{- range $o := mustFromJson $json }}

{{- /* Deleting a CRD would delete the user's objects, and a HostSet's hosts with it. */}}
{{- if eq $o.kind "CustomResourceDefinition" }}
  {{- $_ := set $o.metadata.annotations "helm.sh/resource-policy" "keep" }}
{{- end }}

{{- if and (eq $part "monitoring") $v.monitoring.labels }}
  {{- $_ := merge $o.metadata (dict "labels" (deepCopy $v.monitoring.labels)) }}
{{- end }}

{{- if eq $o.kind "PersistentVolumeClaim" }}
  {{- with $v.baremetal.storage }}{{ $_ := set $o.spec.resources.requests "storage" . }}{{ end }}
  {{- with $v.baremetal.storageClassName }}{{ $_ := set $o.spec "storageClassName" . }}{{ end }}
{{- end }}

{{- if eq $o.kind "Deployment" }}
  {{- $pod := $o.spec.template.spec }}
  {{- $container := first $pod.containers }}
  {{- $_ := set $container "image" $v.image }}
  {{- with $v.imagePullSecrets }}{{ $_ := set $pod "imagePullSecrets" . }}{{ end }}
  {{- if eq $part "default" }}
    {{- if and (hasKey $v.manager "replicas") (ne (int $v.manager.replicas) 1) }}{{ $_ := set $o.spec "replicas" (int $v.manager.replicas) }}{{ end }}
    {{- with $v.agent }}{{ $_ := set $container "env" (append $container.env (dict "name" "AGENT_POD" "value" (toJson .))) }}{{ end }}
    {{- with $v.manager.nodeSelector }}{{ $_ := set $pod "nodeSelector" . }}{{ end }}
    {{- with $v.manager.tolerations }}{{ $_ := set $pod "tolerations" . }}{{ end }}
    {{- with $v.manager.resources }}{{ $_ := set $container "resources" . }}{{ end }}
    {{- with $v.manager.extraArgs }}{{ $_ := set $container "args" (concat $container.args .) }}{{ end }}
    {{- range $container.env }}
      {{- if eq .name "EXPOSE_AGENT_METRICS" }}{{ $_ := set . "value" (toString $v.monitoring.enabled) }}{{ end }}
    {{- end }}
  {{- end }}
{{- end }}

{{- if ne $o.kind "Namespace" }}
---
{{ toYaml $o }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
