# A double of the Prometheus Operator's definition, with only the fields that leakd's manifest uses.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: podmonitors.monitoring.coreos.com
spec:
  group: monitoring.coreos.com
  scope: Namespaced
  names: { kind: PodMonitor, plural: podmonitors }
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              required: [selector]
              properties:
                jobLabel: &text { type: string }
                selector:
                  type: object
                  properties:
                    matchLabels: { type: object, additionalProperties: *text }
                podMetricsEndpoints:
                  type: array
                  items:
                    type: object
                    properties:
                      port: *text
                      interval: *text
                      relabelings:
                        type: array
                        items:
                          type: object
                          properties:
                            action: *text
                            sourceLabels: { type: array, items: *text }
                            targetLabel: *text
