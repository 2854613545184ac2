apiVersion: v1beta1
kind: AgentConfig
metadata:
  name: racks
rendezvousIP: 10.1.0.11
hosts:
  - hostname: master-0
    role: master
    interfaces:
      - {name: eno1, macAddress: "02:00:00:00:00:01"}
    networkConfig:
      interfaces:
        - name: eno1
          type: ethernet
          state: up
          ipv4:
            enabled: true
            dhcp: false
            address: [{ip: 10.1.0.11, prefix-length: 24}]
      routes:
        config:
          - {destination: 0.0.0.0/0, next-hop-address: 10.1.0.1, next-hop-interface: eno1}
  - hostname: master-1
    role: master
    interfaces:
      - {name: eno1, macAddress: "02:00:00:00:00:02"}
    networkConfig:
      interfaces:
        - name: eno1
          type: ethernet
          state: up
          ipv4:
            enabled: true
            dhcp: false
            address: [{ip: 10.2.0.11, prefix-length: 24}]
