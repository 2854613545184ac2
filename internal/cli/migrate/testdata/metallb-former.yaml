apiVersion: v1
kind: ConfigMap
metadata: {name: config, namespace: metallb-system}
data:
  config: |
    peers:
    - peer-address: 10.1.0.1
      peer-asn: 64501
      my-asn: 64500
      ebgp-multihop: true
      hold-time: 120s
      router-id: 10.1.0.99
      bfd-profile: slow
      node-selectors:
      - match-labels: {rack: a}
        match-expressions:
        - {key: speed, operator: NotIn, values: [slow]}
      - match-labels: {kubernetes.io/hostname: n9}
    bfd-profiles:
    - {name: slow, detect-multiplier: 5, minimum-ttl: 254}
    bgp-communities:
      no-advertise: 65535:65282
    address-pools:
    - name: default
      protocol: bgp
      addresses:
      - 198.51.100.0/24
      avoid-buggy-ips: true
      bgp-advertisements:
      - aggregation-length: 32
        localpref: 100
        communities: [no-advertise]
      - aggregation-length: 26
    - name: office
      protocol: layer2
      auto-assign: false
      addresses: [192.168.1.240-192.168.1.250]
---
apiVersion: metallb.io/v1alpha1
kind: AddressPool
metadata: {name: older, namespace: metallb-system}
spec: {protocol: bgp, addresses: ["2001:db8:1::/120"]}
