apiVersion: cilium.io/v2
kind: CiliumLoadBalancerIPPool
metadata: {name: blue}
spec:
  disabled: false
  blocks:
    - cidr: 10.203.0.0/24
    - {start: 10.203.1.100, stop: 10.203.1.200}
    - start: 10.203.2.1
  serviceSelector:
    matchLabels: {color: blue, io.kubernetes.service.namespace: shop}
---
apiVersion: cilium.io/v2
kind: CiliumBGPClusterConfig
metadata: {name: rack0}
spec:
  nodeSelector: {matchLabels: {rack: rack0}}
  bgpInstances:
    - name: main
      localASN: 65000
      localPort: 179
      peers:
        - {name: tor1, peerASN: 65010, peerAddress: 10.1.0.1, peerConfigRef: {name: tor}}
        - {name: gateway, peerASN: 0, autoDiscovery: {mode: DefaultGateway, defaultGateway: {addressFamily: ipv4}}, peerConfigRef: {name: tor}}
---
apiVersion: cilium.io/v2
kind: CiliumBGPPeerConfig
metadata: {name: tor}
spec:
  timers: {holdTimeSeconds: 9, keepAliveTimeSeconds: 3}
  authSecretRef: bgp-auth
  ebgpMultihop: 1
  gracefulRestart: {enabled: true, restartTimeSeconds: 15}
  families:
    - {afi: ipv4, safi: unicast, advertisements: {matchLabels: {advertise: bgp}}}
---
apiVersion: cilium.io/v2alpha1
kind: CiliumBGPAdvertisement
metadata: {name: routes, labels: {advertise: bgp}}
spec:
  advertisements:
    - advertisementType: PodCIDR
      attributes: {communities: {standard: ["4259840099"], wellKnown: [no-export, no-peer]}, localPreference: 99}
    - advertisementType: Service
      service: {addresses: [LoadBalancerIP, ExternalIP]}
      selector:
        matchExpressions: [{key: somekey, operator: NotIn, values: [never-used-value]}]
    - advertisementType: Service
      service: {addresses: [LoadBalancerIP]}
      selector: {matchLabels: {io.kubernetes.service.namespace: shop}}
    - advertisementType: CiliumPodIPPool
---
apiVersion: cilium.io/v2
kind: CiliumBGPAdvertisement
metadata: {name: unselected}
spec:
  advertisements: [{advertisementType: Service, service: {addresses: [LoadBalancerIP]}, selector: {}, attributes: {localPreference: 7}}]
---
apiVersion: v1
kind: Service
metadata: {name: web, namespace: shop, labels: {color: blue}, annotations: {lbipam.cilium.io/ips: "10.203.0.7,10.203.0.8"}}
spec: {type: LoadBalancer, loadBalancerClass: io.cilium/bgp-control-plane, ports: [{port: 80}]}
status: {loadBalancer: {ingress: [{ip: 10.203.0.7}, {ip: 10.203.0.8}]}}
