{{/* The template of every pod. Takes root, command (serve or worker), port and resources. */}}
{{- define "canaryloop.pod" -}}
{{- $values := .root.Values -}}
{{- $name := include "canaryloop.name" .root -}}
{{- $secrets := include "canaryloop.secrets" .root -}}
metadata:
  labels:
    {{- include "canaryloop.selector" . | nindent 4 }}
    {{- with $values.podLabels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
  annotations:
    {{- /* Settings are read at the start, so a change has to replace the pods. */}}
    checksum/settings: {{ print (include "canaryloop.settings" .root) $secrets | sha256sum | quote }}
    {{- with $values.podAnnotations }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  {{- /* A Service named canaryloop would set CANARYLOOP_PORT=tcp://..., which is read as the setting. */}}
  enableServiceLinks: false
  automountServiceAccountToken: false
  {{- /* The pause before the stop, and the 20 seconds that requests under way get, with time to spare. */}}
  terminationGracePeriodSeconds: 45
  {{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" }}
  {{- with get $values $key }}
  {{ $key }}: {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- end }}
  {{- if $values.kafka.servers }}
  topologySpreadConstraints:
    - maxSkew: 1
      topologyKey: kubernetes.io/hostname
      whenUnsatisfiable: ScheduleAnyway
      labelSelector:
        matchLabels: {{- include "canaryloop.selector" . | nindent 10 }}
  {{- end }}
  securityContext: {{- toYaml ($values.podSecurityContext | default dict) | nindent 4 }}
  containers:
    - name: {{ .command }}
      image: {{ printf "%s:%s" $values.image.repository ($values.image.tag | default .root.Chart.AppVersion) | quote }}
      imagePullPolicy: {{ $values.image.pullPolicy }}
      args: [{{ .command }}, --host, 0.0.0.0, --port, {{ .port | quote }}]
      ports:
        - name: http
          containerPort: {{ .port }}
      env:
        - name: CANARYLOOP_CONFIG
          value: /etc/canaryloop/settings/canaryloop.toml
        {{- with $values.extraEnv }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- if or $secrets $values.existingSecret }}
      envFrom:
        {{- if $secrets }}
        - secretRef:
            name: {{ $name }}-settings
        {{- end }}
        {{- with $values.existingSecret }}
        - secretRef:
            name: {{ . | quote }}
        {{- end }}
      {{- end }}
      startupProbe:
        httpGet: {path: /healthz, port: http}
        periodSeconds: 2
        timeoutSeconds: 2
        failureThreshold: {{ div $values.startupSeconds 2 }}
      {{- /* Not /readyz: a restart does not bring Kafka or ClickHouse back. */}}
      livenessProbe:
        httpGet: {path: /healthz, port: http}
        periodSeconds: 10
        timeoutSeconds: 5
        failureThreshold: 6
      readinessProbe:
        httpGet: {path: /readyz, port: http}
        periodSeconds: 5
        timeoutSeconds: 5
        failureThreshold: 3
      {{- if and $values.kafka.servers (eq .command "serve") }}
      {{- /* Requests keep coming until every node has dropped this pod's address. */}}
      lifecycle:
        preStop:
          exec:
            command: [sleep, "5"]
      {{- end }}
      resources: {{- toYaml (.resources | default dict) | nindent 8 }}
      securityContext: {{- toYaml ($values.securityContext | default dict) | nindent 8 }}
      volumeMounts:
        - {name: settings, mountPath: /etc/canaryloop/settings, readOnly: true}
        - {name: tmp, mountPath: /tmp}
        {{- if not $values.kafka.servers }}
        - {name: data, mountPath: /var/lib/canaryloop}
        {{- end }}
        {{- range $index, $secret := $values.mountedSecrets }}
        - {name: secret-{{ $index }}, mountPath: /etc/canaryloop/secrets/{{ $secret }}, readOnly: true}
        {{- end }}
  volumes:
    - name: settings
      configMap:
        name: {{ $name }}-settings
    - name: tmp
      emptyDir: {}
    {{- range $index, $secret := $values.mountedSecrets }}
    - name: secret-{{ $index }}
      secret:
        secretName: {{ $secret | quote }}
    {{- end }}
{{- end -}}
