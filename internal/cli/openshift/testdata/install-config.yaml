apiVersion: v1
baseDomain: example.com
metadata:
  name: racks
networking:
  machineNetwork:
    - cidr: 10.1.0.0/24
    - cidr: 10.2.0.0/24
    - cidr: 2001:db8:1::/64
    - cidr: 2001:db8:2::/64
controlPlane: {name: master, replicas: 3}
compute:
  - {name: worker, replicas: 0}
platform:
  baremetal:
    apiVIPs: [10.200.0.1, "2001:db8:ff::1"]
    ingressVIPs: [10.200.0.2, "2001:db8:ff::2"]
    loadBalancer: {type: UserManaged}
    provisioningNetwork: Disabled
    bootstrapExternalStaticIP: 10.1.0.9
    hosts:
      - name: master-0
        role: master
        bmc: {address: "redfish-virtualmedia://10.9.0.1/", username: admin, password: SECRET-bmc}
        networkConfig:
          interfaces:
            - name: eno1
              ipv4:
                address: [{ip: 10.1.0.11, prefix-length: 24}]
      - name: master-1
        role: master
        bmc: {address: "redfish-virtualmedia://10.9.0.2/", username: admin, password: SECRET-bmc}
        networkConfig:
          interfaces:
            - name: eno1
              ipv4:
                address: [{ip: 10.2.0.11, prefix-length: 24}]
pullSecret: '{"auths": {"registry.example.com": {"auth": "SECRET-pull"}}}'
