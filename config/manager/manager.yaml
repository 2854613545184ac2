apiVersion: apps/v1
kind: Deployment
metadata:
  name: anyvip-manager
  namespace: anyvip-system
  labels: {app.kubernetes.io/name: anyvip-manager}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: anyvip-manager}
  template:
    metadata:
      labels: {app.kubernetes.io/name: anyvip-manager}
    spec:
      serviceAccountName: anyvip-manager
      priorityClassName: system-cluster-critical
      nodeSelector: {kubernetes.io/os: linux}
      tolerations:
        - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
        - {key: node-role.kubernetes.io/master, operator: Exists, effect: NoSchedule}
      # Further replicas stand by, and are of most use on other nodes.
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: anyvip-manager}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: manager
          # The agents run this image too.
          image: localhost/anyvip:dev
          command: [/anyvip-manager]
          args:
            - --namespace=$(POD_NAMESPACE)
            - --pod-name=$(POD_NAME)
            - --health-address=:8081
            - --metrics-address=:8080
            - --expose-agent-metrics=$(EXPOSE_AGENT_METRICS)
          env:
            - {name: EXPOSE_AGENT_METRICS, value: "false"}
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {apiVersion: v1, fieldPath: metadata.namespace}}
            - name: POD_NAME
              valueFrom: {fieldRef: {apiVersion: v1, fieldPath: metadata.name}}
          ports:
            - {name: metrics, containerPort: 8080}
            - {name: health, containerPort: 8081}
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 10m, memory: 64Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
