# What all clusters share. In your own repository, name a release's install.yaml here.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../default
  - anyvip.yaml
images:
  - {name: localhost/anyvip, newName: registry.example.com/anyvip, newTag: v1}
