{{- $labels := include "aiomr.labels" (list . "worker") -}}
{{- $worker := .Values.worker -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "aiomr.name" . }}-worker
  labels: {{- $labels | nindent 4 }}
spec:
  replicas: {{ int $worker.replicas }}
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
    spec:
      {{- include "aiomr.pod" . | nindent 6 }}
      {{- with $worker.serviceAccountName }}
      serviceAccountName: {{ quote . }}
      {{- end }}
      securityContext: {{ toJson .Values.podSecurityContext }}
      nodeSelector: {{ toJson $worker.nodeSelector }}
      tolerations: {{ toJson $worker.tolerations }}
      # The pod's first process then reaps whatever a killed task leaves behind.
      shareProcessNamespace: true
      terminationGracePeriodSeconds: {{ add $worker.drainSeconds 5 }}
      containers:
        - name: worker
          {{- include "aiomr.container" . | nindent 10 }}
          args:
            - worker
            - --name=$(POD_NAME)
            - --advertise=$(POD_IP)
            - --port=7071
            - --work-dir=/work
            - --drain-s={{ int $worker.drainSeconds }}
            - --log-json
            {{- range $worker.args }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: AIOMR_URL
              value: http://{{ include "aiomr.name" . }}-coordinator:7070
            {{- include "aiomr.token" . | nindent 12 }}
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            {{- range $worker.env }}
            - {{ toJson . }}
            {{- end }}
          envFrom: {{ toJson $worker.envFrom }}
          ports:
            - {name: http, containerPort: 7071}
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 10
            failureThreshold: 6
          resources: {{ toJson $worker.resources }}
          volumeMounts:
            - {name: work, mountPath: /work}
            - {name: tmp, mountPath: /tmp}
            {{- if $worker.dataClaim }}
            - {name: data, mountPath: /data}
            {{- end }}
      volumes:
        - name: work
          emptyDir: {sizeLimit: {{ quote $worker.scratch }}}
        - {name: tmp, emptyDir: {}}
        {{- with $worker.dataClaim }}
        - name: data
          persistentVolumeClaim: {claimName: {{ quote . }}}
        {{- end }}
