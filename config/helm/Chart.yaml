# Not yet a whole chart: "make manifests" adds the versions, the image and objects/.
apiVersion: v2
name: anyvip
description: API, ingress and Service VIPs for Kubernetes, announced over BGP while local health checks pass
kubeVersion: ">=1.32.0-0"
keywords: [bgp, vip, load-balancer, bare-metal]
