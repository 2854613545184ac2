# What only the ClusterServiceVersion says. hack/dist adds the version, images, Deployment,
# permissions, CRDs and examples from the rest of config/.
apiVersion: operators.coreos.com/v1alpha1
kind: ClusterServiceVersion
metadata:
  labels:
    operatorframework.io/os.linux: supported
  annotations:
    description: API, ingress and Service VIPs, announced over BGP while local health checks pass
    categories: Networking
    capabilities: Deep Insights
    operators.operatorframework.io/internal-objects: '["bgpnodestates.anyvip.dev"]'
    operatorframework.io/suggested-namespace: anyvip-system
    features.operators.openshift.io/disconnected: "true"
    features.operators.openshift.io/fips-compliant: "false"
    features.operators.openshift.io/proxy-aware: "false"
    features.operators.openshift.io/tls-profiles: "false"
    features.operators.openshift.io/token-auth-aws: "false"
    features.operators.openshift.io/token-auth-azure: "false"
    features.operators.openshift.io/token-auth-gcp: "false"
spec:
  displayName: anyvip
  description: |
    anyvip gives a cluster in a routed network its API, ingress and Service addresses, with no
    external load balancer and no shared layer 2. Each node that passes its own health checks
    announces the VIP to its top-of-rack switches over BGP.

    Install it in a namespace of its own. Its agents run on the host's network with NET_ADMIN,
    under the `privileged` SCC on OpenShift, and can read the Secrets of that namespace.

    Then create a BGPPeer for each switch, and a VIPAdvertisement for each VIP.
  keywords: [bgp, vip, load balancer, bare metal]
  maturity: alpha
  minKubeVersion: 1.32.0
  provider: {name: anyvip}
  installModes:
    - {type: OwnNamespace, supported: true}
    - {type: SingleNamespace, supported: false}
    - {type: MultiNamespace, supported: false}
    - {type: AllNamespaces, supported: true}
