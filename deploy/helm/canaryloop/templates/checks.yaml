{{- if and (not .Values.kafka.servers) (gt (int .Values.replicaCount) 1) -}}
  {{- fail "Embedded ClickHouse admits one process, so replicaCount cannot be above 1. To run several pods, set kafka.servers and clickhouse.url." -}}
{{- end -}}

{{- $variables := list -}}
{{- range .Values.extraEnv -}}
  {{- $variables = append $variables .name -}}
{{- end -}}
{{- if and .Values.kafka.servers (not (or .Values.clickhouse.url .Values.existingSecret (has "CANARYLOOP_CLICKHOUSE_URL" $variables))) -}}
  {{- fail "Kafka needs a ClickHouse server. Set clickhouse.url, or an existingSecret that has CANARYLOOP_CLICKHOUSE_URL." -}}
{{- end -}}

{{- $elsewhere := dict
  "tokens" "set tokens, which are kept in a Secret"
  "token" "give existingSecret the key CANARYLOOP_TOKEN, so that it is kept in a Secret"
  "redaction_key" "set redactionKey, which is kept in a Secret"
  "clickhouse_url" "set clickhouse.url, which is kept in a Secret"
  "clickhouse_password" "set clickhouse.password, which is kept in a Secret"
  "kafka_password" "set kafka.password, which is kept in a Secret"
  "channels" "give existingSecret the key CANARYLOOP_CHANNELS, in JSON, so that they are kept in a Secret"
  "databases" "give existingSecret the key CANARYLOOP_DATABASES, in JSON, so that they are kept in a Secret"
  "endpoint_headers" "give existingSecret the key CANARYLOOP_ENDPOINT_HEADERS, in JSON, so that they are kept in a Secret"
  "judge_api_key" "give existingSecret the key CANARYLOOP_JUDGE_API_KEY, so that it is kept in a Secret"
  "browser_secret" "give existingSecret the key CANARYLOOP_BROWSER_SECRET, so that it is kept in a Secret"
  "kafka_servers" "set kafka.servers, which also starts the workers"
  "data_dir" "the data is on the volume that persistence describes"
  "host" "the pods listen on all their addresses"
  "port" "set service.port"
  "worker_port" "workers listen on 8471"
-}}
{{- range $name, $advice := $elsewhere -}}
  {{- if hasKey ($.Values.settings | default dict) $name -}}
    {{- fail (printf "The chart does not take settings.%s: %s." $name $advice) -}}
  {{- end -}}
{{- end -}}

{{- if not (or .Values.tokens .Values.existingSecret (has "CANARYLOOP_TOKENS" $variables)) -}}
  {{- fail "The pods do not start without tokens. Set tokens, or an existingSecret that has CANARYLOOP_TOKENS. See docs/operating/deploy.md." -}}
{{- end -}}

{{- $hasServer := or .Values.clickhouse.url (has "CANARYLOOP_CLICKHOUSE_URL" $variables) -}}
{{- $redacts := ne (toString (.Values.settings | default dict).stored_text) "verbatim" -}}
{{- if and $hasServer $redacts (not (or .Values.redactionKey .Values.existingSecret (has "CANARYLOOP_REDACTION_KEY" $variables))) -}}
  {{- fail "With a ClickHouse server, every pod needs the same key for redaction. Set redactionKey, or an existingSecret that has CANARYLOOP_REDACTION_KEY." -}}
{{- end -}}
