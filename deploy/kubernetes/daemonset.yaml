apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: leakd
  labels:
    app.kubernetes.io/name: leakd
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: leakd
  updateStrategy:
    rollingUpdate:
      maxUnavailable: 10%
  template:
    metadata:
      labels:
        app.kubernetes.io/name: leakd
    spec:
      hostPID: true
      automountServiceAccountToken: false
      enableServiceLinks: false
      # runtimeClassName: nvidia # for NVML, where that is not the default runtime
      nodeSelector:
        kubernetes.io/os: linux
        kubernetes.io/arch: amd64
      tolerations:
        - operator: Exists # GPU nodes are tainted, and so is one that is short of memory
      containers:
        - name: leakd
          image: leakd
          args: ["--metrics-listen=0.0.0.0:9753"]
          ports:
            - name: metrics
              containerPort: 9753
          securityContext:
            # Capabilities alone give neither /dev/kmsg nor the host's cgroup namespace.
            privileged: true
            readOnlyRootFilesystem: true
          resources:
            requests:
              cpu: 50m
              memory: 128Mi
            limits:
              memory: 2Gi
          startupProbe:
            httpGet: &metrics
              path: /metrics
              port: metrics
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: *metrics
            periodSeconds: 20
            timeoutSeconds: 10
          volumeMounts:
            - { name: socket, mountPath: /run/leakd }
            - { name: history, mountPath: /var/lib/leakd }
            - { name: scratch, mountPath: /var/tmp }
            - { name: settings, mountPath: /etc/leakd, readOnly: true }
            - { name: cgroups, mountPath: /sys/fs/cgroup, readOnly: true }
      volumes:
        - name: socket
          hostPath: { path: /run/leakd, type: DirectoryOrCreate }
        - name: history
          hostPath: { path: /var/lib/leakd, type: DirectoryOrCreate }
        - name: scratch
          emptyDir: {}
        - name: settings
          configMap: { name: leakd, optional: true }
        - name: cgroups
          hostPath: { path: /sys/fs/cgroup, type: Directory }
