{{/* 52 characters is the most that a StatefulSet's name can have. */}}
{{- define "canaryloop.name" -}}
{{- $name := ternary .Release.Name (printf "%s-canaryloop" .Release.Name) (contains "canaryloop" .Release.Name) -}}
{{- .Values.fullnameOverride | default $name | trunc 52 | trimSuffix "-" -}}
{{- end -}}

{{- define "canaryloop.release" -}}
app.kubernetes.io/name: canaryloop
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "canaryloop.labels" -}}
{{ include "canaryloop.release" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- end -}}

{{/* Takes root and command, which is serve or worker. */}}
{{- define "canaryloop.selector" -}}
{{ include "canaryloop.release" .root }}
app.kubernetes.io/component: {{ .command }}
{{- end -}}
