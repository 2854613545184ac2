# The agents' DaemonSet. daemonset.go adds the namespace, owner, image and surge.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: anyvip-agent
  labels:
    app.kubernetes.io/name: anyvip-agent
    app.kubernetes.io/managed-by: anyvip-manager
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: anyvip-agent}
  # The new pod starts beside the old one and takes over from it. Both are then on
  # the host's network, so there are no ports here, and probes use a socket in the pod.
  updateStrategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0}
  # Lets a node's sessions come back before the next node's turn.
  minReadySeconds: 5
  template:
    metadata:
      labels: {app.kubernetes.io/name: anyvip-agent}
    spec:
      serviceAccountName: anyvip-agent
      hostNetwork: true
      # A waiting agent cannot end a frozen one that is process 1.
      shareProcessNamespace: true
      enableServiceLinks: false
      priorityClassName: system-node-critical
      nodeSelector: {kubernetes.io/os: linux}
      tolerations:
        - operator: Exists
      # Covers the longest drainTime. An agent exits as soon as it has drained.
      terminationGracePeriodSeconds: 630
      containers:
        - name: agent
          command: [/anyvip-agent]
          args:
            - --config=/etc/anyvip
            - --node-name=$(NODE_NAME)
            - --namespace=$(POD_NAMESPACE)
            - --probe-socket=/run/anyvip/probe.sock
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {apiVersion: v1, fieldPath: spec.nodeName}}
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {apiVersion: v1, fieldPath: metadata.namespace}}
          # Patient, since a restart on a busy node would only add to its trouble.
          livenessProbe:
            exec: {command: [/anyvip-agent, probe, live, --probe-socket=/run/anyvip/probe.sock]}
            periodSeconds: 15
            timeoutSeconds: 10
            failureThreshold: 4
          readinessProbe:
            exec: {command: [/anyvip-agent, probe, ready, --probe-socket=/run/anyvip/probe.sock]}
            periodSeconds: 5
            timeoutSeconds: 5
          # No limits: a throttled agent misses BFD deadlines.
          resources:
            requests: {cpu: 100m, memory: 48Mi}
          securityContext:
            runAsUser: 0
            runAsGroup: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add: [NET_ADMIN, NET_BIND_SERVICE, NET_RAW]
            seLinuxOptions: {type: spc_t}
            seccompProfile: {type: RuntimeDefault}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: config, mountPath: /etc/anyvip, readOnly: true}
            - {name: state, mountPath: /var/lib/anyvip}
            - {name: run, mountPath: /run/anyvip}
      volumes:
        - name: config
          hostPath: {path: /etc/anyvip, type: DirectoryOrCreate}
        - name: state
          hostPath: {path: /var/lib/anyvip, type: DirectoryOrCreate}
        - name: run
          emptyDir: {medium: Memory}
