# The ingress address, from each node that runs a ready router on the host's network.
apiVersion: anyvip.dev/v1alpha1
kind: VIPAdvertisement
metadata:
  name: ingress
spec:
  addresses: [10.200.0.2]
  healthChecks:
    - http:
        url: http://localhost:1936/healthz/ready
