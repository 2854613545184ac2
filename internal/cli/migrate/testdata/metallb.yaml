apiVersion: metallb.io/v1beta2
kind: BGPPeer
metadata: {name: tor-a, namespace: metallb-system}
spec:
  myASN: 64500
  peerASN: 64501
  peerAddress: 10.1.0.1
  peerPort: 179
  holdTime: 30s
  keepaliveTime: 10s
  connectTime: 5s
  disableMP: false
  bfdProfile: quick
  passwordSecret: {name: tor-password, namespace: metallb-system}
  nodeSelectors:
    - matchLabels: {rack: a}
    - matchExpressions: [{key: rack, operator: In, values: [b, c]}]
---
apiVersion: metallb.io/v1beta1
kind: BGPPeer
metadata: {name: reflector, namespace: metallb-system}
spec: {myASN: 64500, peerASN: 64500, peerAddress: "2001:db8::1", sourceAddress: "2001:db8::5", password: "s3: cret", holdTime: 0s}
---
apiVersion: metallb.io/v1beta2
kind: BGPPeer
metadata: {name: red, namespace: metallb-system}
spec: {myASN: 64500, dynamicASN: external, peerAddress: 10.9.0.1, vrf: red}
---
apiVersion: metallb.io/v1beta1
kind: BFDProfile
metadata: {name: quick, namespace: metallb-system}
spec: {receiveInterval: 120, transmitInterval: 90, echoMode: true}
---
apiVersion: metallb.io/v1beta1
kind: Community
metadata: {name: names, namespace: metallb-system}
spec:
  communities: [{name: stay-here, value: "65535:65281"}]
---
apiVersion: metallb.io/v1beta1
kind: IPAddressPool
metadata: {name: public, namespace: metallb-system, labels: {zone: outside}}
spec:
  addresses: [198.51.100.0/24]
---
apiVersion: metallb.io/v1beta1
kind: IPAddressPool
metadata: {name: team, namespace: metallb-system}
spec:
  addresses: [10.201.0.10 - 10.201.0.99, 10.201.1.7/24]
  avoidBuggyIPs: true
  serviceAllocation:
    priority: 50
    namespaces: [shop, dns]
    namespaceSelectors: [{matchLabels: {tier: gold}}]
---
apiVersion: metallb.io/v1beta1
kind: IPAddressPool
metadata: {name: office, namespace: metallb-system}
spec: {addresses: [192.168.1.240/28], autoAssign: false}
---
apiVersion: metallb.io/v1beta1
kind: L2Advertisement
metadata: {name: office, namespace: metallb-system}
spec: {ipAddressPools: [office]}
---
apiVersion: metallb.io/v1beta1
kind: BGPAdvertisement
metadata: {name: local, namespace: metallb-system}
spec:
  ipAddressPools: [public, team]
  aggregationLength: 32
  aggregationLengthV6: 128
  localPref: 200
  communities: [stay-here, "large:64500:1:2"]
---
apiVersion: metallb.io/v1beta1
kind: BGPAdvertisement
metadata: {name: external, namespace: metallb-system}
spec:
  ipAddressPoolSelectors: [{matchLabels: {zone: outside}}]
  aggregationLength: 24
  peers: [tor-a]
  nodeSelectors: [{matchLabels: {edge: "true"}}]
---
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Service
    metadata: {name: tcp, namespace: dns, annotations: {metallb.io/allow-shared-ip: dns}}
    spec: {type: LoadBalancer, ports: [{port: 53}]}
    status: {loadBalancer: {ingress: [{ip: 10.201.0.53}]}}
  - apiVersion: v1
    kind: Service
    metadata: {name: udp, namespace: shop, annotations: {metallb.universe.tf/allow-shared-ip: dns}}
    spec: {type: LoadBalancer, ports: [{port: 53, protocol: UDP}]}
    status: {loadBalancer: {ingress: [{ip: 10.201.0.53}]}}
  - apiVersion: v1
    kind: Service
    metadata: {name: first}
    spec: {type: LoadBalancer, loadBalancerClass: metallb.io/metallb, ports: [{port: 80}]}
    status: {loadBalancer: {ingress: [{ip: 198.51.100.0}]}}
  - apiVersion: v1
    kind: Service
    metadata: {name: printer, annotations: {metallb.io/address-pool: office}}
    spec: {type: LoadBalancer, ports: [{port: 631}]}
    status: {loadBalancer: {ingress: [{ip: 192.168.1.241}]}}
  - apiVersion: v1
    kind: Service
    metadata: {name: pending}
    spec: {type: LoadBalancer, ports: [{port: 80}]}
  - apiVersion: v1
    kind: Service
    metadata: {name: pinned, annotations: {metallb.io/loadBalancerIPs: 198.51.100.1}}
    spec: {type: LoadBalancer, ports: [{port: 80}]}
    status: {loadBalancer: {ingress: [{ip: 198.51.100.9}]}}
  - apiVersion: v1
    kind: Service
    metadata: {name: cloud}
    spec: {type: LoadBalancer, loadBalancerClass: example.com/lb, ports: [{port: 80}]}
    status: {loadBalancer: {ingress: [{ip: 203.0.113.4}]}}
