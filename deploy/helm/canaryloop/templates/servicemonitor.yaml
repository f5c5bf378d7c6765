{{- if .Values.serviceMonitor.enabled }}
{{- $credentials := .Values.serviceMonitor.credentials }}
{{- if not $credentials }}
{{- $token := (.Values.tokens | default dict).prometheus }}
{{- if or (not $token) $token.agent (not (without $token.roles "ingest" "release")) }}
  {{- fail "Prometheus needs a token with the role read, for all agents. Set tokens.prometheus, or serviceMonitor.credentials." }}
{{- end }}
{{- $credentials = dict "name" (print (include "canaryloop.name" .) "-scrape") "key" "token" }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $credentials.name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "canaryloop.labels" . | nindent 4 }}
type: Opaque
data:
  token: {{ trim $token.secret | b64enc | quote }}
---
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "canaryloop.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (dict) (.Values.serviceMonitor.labels | default dict) (include "canaryloop.labels" . | fromYaml) | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "canaryloop.release" . | nindent 6 }}
  endpoints:
    - port: http
      path: /metrics
      interval: {{ .Values.serviceMonitor.interval }}
      authorization:
        credentials: {{- toYaml $credentials | nindent 10 }}
{{- end }}
