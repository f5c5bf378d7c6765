apiVersion: v1
kind: Service
metadata:
  name: {{ include "canaryloop.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "canaryloop.labels" . | nindent 4 }}
  {{- with .Values.service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  selector:
    {{- include "canaryloop.selector" (dict "root" . "command" "serve") | nindent 4 }}
    {{- if not .Values.kafka.servers }}
    # A second pod, from `kubectl scale`, would have a volume of its own and split the events.
    statefulset.kubernetes.io/pod-name: {{ include "canaryloop.name" . }}-0
    {{- end }}
  ports:
    - {name: http, port: {{ .Values.service.port }}, targetPort: http}
{{- if .Values.kafka.servers }}
---
# Only for Prometheus to find the workers by.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "canaryloop.name" . }}-worker
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "canaryloop.labels" . | nindent 4 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "canaryloop.selector" (dict "root" . "command" "worker") | nindent 4 }}
  ports:
    - {name: http, port: 8471, targetPort: http}
{{- end }}
