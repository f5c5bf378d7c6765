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

{{/* Takes root and path, and gives that file with its links to the service at externalUrl. */}}
{{- define "canaryloop.linked" -}}
{{- $default := "http://127.0.0.1:8470" -}}
{{- $text := .root.Files.Get .path -}}
{{- if not (contains $default $text) -}}
  {{- fail (printf "%s is missing, or is a symbolic link that was copied as text. Copy the chart with cp -RL, or clone with core.symlinks=true." .path) -}}
{{- end -}}
{{- replace $default (.root.Values.externalUrl | default $default | trimSuffix "/") $text -}}
{{- end -}}
