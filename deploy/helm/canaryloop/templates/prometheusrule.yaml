{{- if .Values.prometheusRule.enabled }}
{{- $name := include "canaryloop.name" . }}
{{- $text := include "canaryloop.linked" (dict "root" . "path" "files/rules.yml") }}
{{- with .Values.prometheusRule.runbookUrl }}
  {{- $text = replace "docs/operating/runbook.md#" (printf "%s#" .) $text }}
{{- end }}
{{- /* The operator names a job after its Service. */}}
{{- $spec := replace `job=~".*canaryloop.*"` (printf `job=~"%s(-worker)?"` $name) $text | fromYaml }}
{{- /* Every selector gets the namespace, or two releases would each raise the other's alerts. */}}
{{- $scope := printf "namespace=%q" .Release.Namespace }}
{{- range $spec.groups }}
  {{- range .rules }}
    {{- $braced := regexReplaceAll `(canaryloop_[\w:]+)([^\w:{]|$)` .expr "${1}{}${2}" }}
    {{- $_ := set . "expr" (replace "{" (printf "{%s, " $scope) $braced | replace ", }" "}") }}
  {{- end }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (dict) (.Values.prometheusRule.labels | default dict) (include "canaryloop.labels" . | fromYaml) | toYaml | nindent 4 }}
spec: {{- toYaml $spec | nindent 2 }}
{{- end }}
