# The metrics name every job of a node, so only Prometheus may reach them.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: leakd
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: leakd
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: monitoring
      ports:
        - port: metrics
