# hack/dist sets the catalog's image, and puts the namespace and the admission policies first.
apiVersion: operators.coreos.com/v1alpha1
kind: CatalogSource
metadata:
  name: anyvip
  namespace: anyvip-system
spec:
  displayName: anyvip
  sourceType: grpc
  image: localhost/anyvip:dev
  # The image holds only files, which OLM serves with its own opm. OpenShift 4.19 requires the cache.
  grpcPodConfig:
    extractContent: {catalogDir: /configs, cacheDir: /cache}
---
apiVersion: operators.coreos.com/v1
kind: OperatorGroup
metadata:
  name: anyvip
  namespace: anyvip-system
spec:
  targetNamespaces: [anyvip-system]
---
apiVersion: operators.coreos.com/v1alpha1
kind: Subscription
metadata:
  name: anyvip
  namespace: anyvip-system
spec:
  name: anyvip
  channel: candidate
  source: anyvip
  sourceNamespace: anyvip-system
