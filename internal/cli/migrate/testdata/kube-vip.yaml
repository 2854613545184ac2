apiVersion: v1
kind: ConfigMap
metadata: {name: kubevip, namespace: kube-system}
data:
  cidr-global: 10.202.0.220/29,10.202.0.216/30
  range-shop: 10.202.1.10-10.202.1.11,10.202.1.10-10.202.1.14
  cidr-lab: 0.0.0.0/32
  search-order: desc
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: kube-vip-ds, namespace: kube-system}
spec:
  template:
    spec:
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions: [{key: node-role.kubernetes.io/master, operator: Exists}]
              - matchExpressions: [{key: node-role.kubernetes.io/control-plane, operator: Exists}]
      containers:
        - name: kube-vip
          image: example.com/kube-vip/kube-vip:v0.8.0
          args: [manager]
          env:
            - {name: vip_arp, value: "false"}
            - {name: vip_interface, value: lo}
            - {name: port, value: "6443"}
            - {name: cp_enable, value: "true"}
            - {name: svc_enable, value: "true"}
            - {name: lb_enable, value: "true"}
            - {name: bgp_enable, value: "true"}
            - {name: bgp_as, value: "65000"}
            - {name: bgp_peeraddress}
            - {name: bgp_peerpass}
            - {name: bgp_peeras, value: "65000"}
            - {name: bgp_peers, value: "10.1.0.1:65001::false,[2001:db8::1]:65002:secret:true:1179"}
            - {name: address, value: 10.200.0.1}
---
apiVersion: v1
kind: Service
metadata:
  name: http
  annotations: {kube-vip.io/loadbalancerIPs: 10.202.9.9, kube-vip.io/egress: "true"}
  finalizers: [service.kubernetes.io/load-balancer-cleanup]
spec: {type: LoadBalancer, loadBalancerIP: 10.202.9.9, ports: [{port: 80}]}
status: {loadBalancer: {ingress: [{ip: 10.202.9.9}]}}
---
apiVersion: v1
kind: Service
metadata: {name: https, annotations: {kube-vip.io/loadbalancerIPs: 10.202.9.9}}
spec: {type: LoadBalancer, loadBalancerClass: kube-vip.io/kube-vip-class, ports: [{port: 443}]}
status: {loadBalancer: {ingress: [{ip: 10.202.9.9}]}}
---
apiVersion: v1
kind: Service
metadata: {name: on-the-api-vip}
spec: {type: LoadBalancer, ports: [{port: 80}]}
status: {loadBalancer: {ingress: [{ip: 10.200.0.1}]}}
