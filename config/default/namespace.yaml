apiVersion: v1
kind: Namespace
metadata:
  name: anyvip-system
  annotations:
    # A cluster's default node selector must not keep the agents off the control plane.
    # The first is for OpenShift, and the second for the admission plugin PodNodeSelector.
    openshift.io/node-selector: ""
    scheduler.alpha.kubernetes.io/node-selector: ""
  labels:
    # Agents need the host's network, two of its folders and NET_ADMIN.
    pod-security.kubernetes.io/enforce: privileged
    pod-security.kubernetes.io/audit: privileged
    pod-security.kubernetes.io/warn: privileged
