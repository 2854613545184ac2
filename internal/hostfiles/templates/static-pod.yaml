# The day-0 agent. Leave it here after installing the operator: it waits while the
# DaemonSet's agent speaks, and brings the API VIP back after a power cut.
apiVersion: v1
kind: Pod
metadata:
  name: anyvip
  namespace: kube-system
spec:
  hostNetwork: true
  # A waiting agent cannot end a frozen one that is process 1.
  shareProcessNamespace: true
  priorityClassName: system-node-critical
  priority: 2000001000
  # Covers the longest drainTime. The agent exits as soon as it has drained.
  terminationGracePeriodSeconds: 630
  containers:
    - name: agent
      image: {{json .Image}}
      imagePullPolicy: IfNotPresent
      command: [/anyvip-agent]
      args:
{{- range .Args}}
        - {{json .}}
{{- end}}
        - --probe-socket=/run/anyvip/probe.sock
{{- if .NeedsName}}
        - --node-name=$(NODE_NAME)
      env:
        - name: NODE_NAME
          valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
{{- end}}
      livenessProbe:
        exec:
          command: [/anyvip-agent, probe, live, --probe-socket=/run/anyvip/probe.sock]
        # Patient, since a restart on a busy node would only add to its trouble.
        periodSeconds: 15
        timeoutSeconds: 10
        failureThreshold: 4
      resources:
        requests: {cpu: 100m, memory: 48Mi}
      securityContext:
        runAsUser: 0
        runAsGroup: 0
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL], add: [NET_ADMIN, NET_BIND_SERVICE, NET_RAW]}
        seLinuxOptions: {type: spc_t}
        seccompProfile: {type: RuntimeDefault}
      volumeMounts:
        - {name: config, mountPath: {{.ConfigDir}}, readOnly: true}
        - {name: state, mountPath: {{.StateDir}}}
        - {name: probe, mountPath: /run/anyvip}
  volumes:
    - name: config
      hostPath: {path: {{.ConfigDir}}, type: DirectoryOrCreate}
    - name: state
      hostPath: {path: {{.StateDir}}, type: DirectoryOrCreate}
    - name: probe
      emptyDir: {medium: Memory}
