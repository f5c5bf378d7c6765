apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "canaryloop.name" . }}-settings
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "canaryloop.labels" . | nindent 4 }}
data:
  canaryloop.toml: |
    {{- include "canaryloop.settings" . | nindent 4 }}
{{- with include "canaryloop.secrets" . }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "canaryloop.name" $ }}-settings
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "canaryloop.labels" $ | nindent 4 }}
type: Opaque
data: {{- trim . | nindent 2 }}
{{- end }}
