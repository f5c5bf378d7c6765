{{- if .Values.dashboards.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "canaryloop.name" . }}-dashboards
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (dict) (.Values.dashboards.labels | default dict) (include "canaryloop.labels" . | fromYaml) | toYaml | nindent 4 }}
  {{- with .Values.dashboards.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
data:
  {{- range $path, $_ := .Files.Glob "files/*.json" }}
  {{ base $path }}: {{ include "canaryloop.linked" (dict "root" $ "path" $path) | fromJson | toJson | quote }}
  {{- end }}
{{- end }}
