apiVersion: v1
kind: Namespace
metadata:
  name: leakd
  labels:
    pod-security.kubernetes.io/enforce: privileged
