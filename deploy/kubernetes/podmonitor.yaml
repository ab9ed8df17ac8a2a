apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: leakd
  labels:
    app.kubernetes.io/name: leakd
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: leakd
  jobLabel: app.kubernetes.io/name # the alert rules expect job="leakd"
  podMetricsEndpoints:
    - port: metrics
      interval: 15s
      relabelings:
        - action: replace
          sourceLabels: [__meta_kubernetes_pod_node_name]
          targetLabel: instance
