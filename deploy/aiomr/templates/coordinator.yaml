{{- $labels := include "aiomr.labels" (list . "coordinator") -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "aiomr.name" . }}-coordinator
  labels: {{- $labels | nindent 4 }}
spec:
  selector: {{- $labels | nindent 4 }}
  ports:
    - {name: http, port: 7070, targetPort: http}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ include "aiomr.name" . }}-coordinator
  labels: {{- $labels | nindent 4 }}
spec:
  replicas: 1 # a journal has one owner
  serviceName: {{ include "aiomr.name" . }}-coordinator
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
    spec:
      {{- include "aiomr.pod" . | nindent 6 }}
      securityContext: {{ merge (deepCopy .Values.podSecurityContext) (dict "fsGroup" 1000 "fsGroupChangePolicy" "OnRootMismatch") | toJson }}
      nodeSelector: {{ toJson .Values.coordinator.nodeSelector }}
      tolerations: {{ toJson .Values.coordinator.tolerations }}
      containers:
        - name: coordinator
          {{- include "aiomr.container" . | nindent 10 }}
          args:
            - coordinator
            - --host=0.0.0.0
            - --state-dir=/state/coordinator
            - --log-json
            {{- range .Values.coordinator.args }}
            - {{ quote . }}
            {{- end }}
          env: {{- include "aiomr.token" . | nindent 12 }}
          ports:
            - {name: http, containerPort: 7070}
          # /healthz fails while the disk is full. A restart would not mend that, and deleting a job needs the Service.
          readinessProbe:
            tcpSocket: {port: http}
          livenessProbe:
            tcpSocket: {port: http}
            failureThreshold: 6
          resources: {{ toJson .Values.coordinator.resources }}
          volumeMounts:
            - {name: state, mountPath: /state}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.coordinator.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests:
            storage: {{ quote .Values.coordinator.storage }}
