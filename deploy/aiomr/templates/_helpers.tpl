{{/* A StatefulSet's name must leave room for a hash within a label's 63 characters. */}}
{{- define "aiomr.name" -}}
{{ .Release.Name | trunc 40 | trimSuffix "-" }}
{{- end }}

{{/* Takes (list . component). */}}
{{- define "aiomr.labels" -}}
app.kubernetes.io/name: aiomr
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "aiomr.pod" -}}
automountServiceAccountToken: false
# Else a Service named like "aiomr-x" would set variables named like aiomr's own.
enableServiceLinks: false
imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
{{- end }}

{{- define "aiomr.container" -}}
image: {{ required "set image to one built from aiomr's Dockerfile" .Values.image | quote }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
startupProbe:
  httpGet: {path: /healthz, port: http}
  periodSeconds: 2
  timeoutSeconds: 5
  failureThreshold: 150
{{- end }}

{{- define "aiomr.token" -}}
- name: AIOMR_TOKEN
  valueFrom:
    secretKeyRef:
      name: {{ required "set tokenSecret to the name of a Secret with the key \"token\"" .Values.tokenSecret | quote }}
      key: token
{{- end }}
