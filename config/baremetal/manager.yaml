apiVersion: apps/v1
kind: Deployment
metadata:
  name: anyvip-baremetal
  namespace: anyvip-system
  labels: {app.kubernetes.io/name: anyvip-baremetal}
spec:
  # One process at a time has the volume.
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: anyvip-baremetal}
  template:
    metadata:
      labels: {app.kubernetes.io/name: anyvip-baremetal}
    spec:
      serviceAccountName: anyvip-baremetal
      nodeSelector: {kubernetes.io/os: linux}
      tolerations:
        - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
        - {key: node-role.kubernetes.io/master, operator: Exists, effect: NoSchedule}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: baremetal
          image: localhost/anyvip:dev
          command: [/anyvip-manager]
          args:
            - --baremetal
            - --namespace=$(POD_NAMESPACE)
            - --store-host=$(STORE_HOST)
            - --health-address=:8081
            - --metrics-address=:8080
          env:
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {apiVersion: v1, fieldPath: metadata.namespace}}
            # Ironic and the hosts fetch images from the node port at this address.
            - name: STORE_HOST
              valueFrom: {fieldRef: {apiVersion: v1, fieldPath: status.hostIP}}
          ports:
            - {name: metrics, containerPort: 8080}
            - {name: health, containerPort: 8081}
            - {name: images, containerPort: 8082}
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            timeoutSeconds: 5
          readinessProbe:
            tcpSocket: {port: images}
          resources:
            requests: {cpu: 10m, memory: 64Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: images, mountPath: /var/lib/anyvip-images}
      volumes:
        - name: images
          persistentVolumeClaim: {claimName: anyvip-images}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: anyvip-images
  namespace: anyvip-system
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 100Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: anyvip-images
  namespace: anyvip-system
spec:
  type: NodePort
  selector: {app.kubernetes.io/name: anyvip-baremetal}
  ports:
    - {name: http, port: 80, targetPort: images, nodePort: 30680}
