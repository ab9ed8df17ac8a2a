apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: leakd
resources:
  - namespace.yaml
  - daemonset.yaml
  - networkpolicy.yaml
  - podmonitor.yaml # needs the Prometheus Operator
images:
  # Where you have pushed the image of deploy/container. No public registry has one.
  - name: leakd
    newName: registry.example.com/leakd
    newTag: latest
