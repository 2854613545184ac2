# Every rack's switch. Each node peers with those that it shares a link with.
apiVersion: anyvip.dev/v1alpha1
kind: BGPPeer
metadata:
  name: rack1
spec:
  address: 10.1.0.1
  peerASN: 65001
  localASN: 65101
---
apiVersion: anyvip.dev/v1alpha1
kind: BGPPeer
metadata:
  name: rack2
spec:
  address: 10.2.0.1
  peerASN: 65002
  localASN: 65102
