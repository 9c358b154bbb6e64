# All state is in Kafka. A pod keeps its name and its cache only so that it restarts quickly.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: streamnb
spec:
  replicas: 2 # of use up to the number of the input's partitions
  serviceName: streamnb
  podManagementPolicy: Parallel
  # A cache holds users' text, and only a running pod expires it.
  persistentVolumeClaimRetentionPolicy: { whenDeleted: Delete, whenScaled: Delete }
  volumeClaimTemplates:
    - metadata: { name: cache }
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 24Gi } # limits.remembered_disk_bytes, and room to spare: raise them together
  template:
    metadata:
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      # Links would add STREAMNB_* variables for the Service, among those that configure the daemon.
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001 # so that the user may write to the cache's volume
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: streamnb }
      containers:
        - name: streamnb
          image: streamnb
          args: [run]
          envFrom:
            - configMapRef: { name: streamnb-flags }
          env:
            - name: STREAMNB_CONFIG
              value: /etc/streamnb/config/streamnb.toml
            - name: STREAMNB_CACHE
              value: /var/cache/streamnb
            - name: STREAMNB_INSTANCE
              valueFrom:
                fieldRef: { fieldPath: metadata.name }
          ports:
            - { name: http, containerPort: 9464 }
          # Five minutes to compile. A restore may take any time: it is alive meanwhile, but not ready.
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 15
            timeoutSeconds: 5
            failureThreshold: 4
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 5
            timeoutSeconds: 5
          # For the default [limits]: raise the memory along with them.
          resources:
            requests: { cpu: 500m, memory: 1Gi }
            limits: { cpu: "2", memory: 2Gi }
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: config, mountPath: /etc/streamnb/config, readOnly: true }
            - { name: secrets, mountPath: /etc/streamnb/secrets, readOnly: true }
            - { name: compiled-kernels, mountPath: /tmp }
            - { name: cache, mountPath: /var/cache/streamnb }
      volumes:
        - name: config
          configMap: { name: streamnb-config }
        - name: secrets
          secret: { secretName: streamnb, defaultMode: 0440 }
        - name: compiled-kernels
          emptyDir: { sizeLimit: 256Mi }
