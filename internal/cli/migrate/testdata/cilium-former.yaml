apiVersion: cilium.io/v2alpha1
kind: CiliumLoadBalancerIPPool
metadata: {name: inside, labels: {reach: rack}}
spec:
  cidrs: [{cidr: 10.203.0.0/24}]
---
apiVersion: cilium.io/v2alpha1
kind: CiliumLoadBalancerIPPool
metadata: {name: outside}
spec:
  cidrs: [{cidr: 198.51.100.0/24}]
---
apiVersion: cilium.io/v2alpha1
kind: CiliumBGPPeeringPolicy
metadata: {name: rack0}
spec:
  nodeSelector: {matchLabels: {rack: rack0}}
  virtualRouters:
    - localASN: 64512
      exportPodCIDR: false
      serviceSelector: {matchLabels: {announce: "yes"}}
      neighbors:
        - {peerAddress: 10.1.0.1/32, peerASN: 64513, eBGPMultihopTTL: 10, connectRetryTimeSeconds: 120, holdTimeSeconds: 90, keepAliveTimeSeconds: 30}
        - peerAddress: 10.1.0.2/32
          peerASN: 64513
          advertisedPathAttributes:
            - selectorType: CiliumLoadBalancerIPPool
              selector: {matchLabels: {reach: rack}}
              communities: {standard: ["65535:65281"]}
