{{/* Helm's toToml writes the 0 of a values file as 0.0, which as a user id is another one. JSON's scalars are TOML. */}}
{{- define "canaryloop.tomlValue" -}}
{{- if kindIs "map" . -}}
  {{- $pairs := list -}}
  {{- range $key, $value := . -}}
    {{- if not (kindIs "invalid" $value) -}}
      {{- $pairs = append $pairs (printf "%s = %s" (toJson $key) (include "canaryloop.tomlValue" $value)) -}}
    {{- end -}}
  {{- end -}}
  {{- printf "{%s}" (join ", " $pairs) -}}
{{- else -}}
  {{- toJson . -}}
{{- end -}}
{{- end -}}

{{/* Probes and scrapes name a pod by its address, which is always taken. */}}
{{- define "canaryloop.hosts" -}}
{{- $name := include "canaryloop.name" . -}}
{{- $full := printf "%s.%s" $name .Release.Namespace -}}
{{- $hosts := list $name $full (print $full ".svc") (print $full ".svc.cluster.local") -}}
{{- with (urlParse .Values.externalUrl).hostname -}}
  {{- if not (contains ":" .) -}}
    {{- $hosts = append $hosts . -}}
  {{- end -}}
{{- end -}}
{{- concat $hosts ((.Values.settings | default dict).allowed_hosts | default list) | toJson -}}
{{- end -}}

{{- define "canaryloop.settings" -}}
{{- if .Values.kafka.servers -}}
kafka_servers = {{ toJson .Values.kafka.servers }}
{{- else -}}
data_dir = "/var/lib/canaryloop"
{{- end }}
allowed_hosts = {{ include "canaryloop.hosts" . }}
{{- range $name, $value := omit (.Values.settings | default dict) "allowed_hosts" }}
{{- if not (kindIs "invalid" $value) }}
{{ toJson $name }} = {{ include "canaryloop.tomlValue" $value }}
{{- end }}
{{- end }}
{{- end -}}

{{/* The data of the chart's own Secret. Empty if it needs none. */}}
{{- define "canaryloop.secrets" -}}
{{- with .Values.tokens }}
CANARYLOOP_TOKENS: {{ toJson . | b64enc | quote }}
{{- end }}
{{- with .Values.redactionKey }}
CANARYLOOP_REDACTION_KEY: {{ b64enc . | quote }}
{{- end }}
{{- with .Values.clickhouse.url }}
CANARYLOOP_CLICKHOUSE_URL: {{ b64enc . | quote }}
{{- end }}
{{- with .Values.clickhouse.password }}
CANARYLOOP_CLICKHOUSE_PASSWORD: {{ b64enc . | quote }}
{{- end }}
{{- with .Values.kafka.password }}
CANARYLOOP_KAFKA_PASSWORD: {{ b64enc . | quote }}
{{- end }}
{{- end -}}
