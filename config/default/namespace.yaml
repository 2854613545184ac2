apiVersion: v1
kind: Namespace
metadata:
  name: anyvip-system
  labels:
    # Agents need the host's network, two of its folders and NET_ADMIN.
    pod-security.kubernetes.io/enforce: privileged
    pod-security.kubernetes.io/audit: privileged
    pod-security.kubernetes.io/warn: privileged
