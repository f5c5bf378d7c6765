{{- if .Values.kafka.servers }}
{{- $name := include "canaryloop.name" . }}
{{- $frontEnd := dict "name" $name "command" "serve" "port" 8470 "replicas" .Values.replicaCount "resources" .Values.resources }}
{{- $worker := dict "name" (print $name "-worker") "command" "worker" "port" 8471 "replicas" .Values.worker.replicaCount "resources" .Values.worker.resources }}
{{- range $pod := list (set $frontEnd "root" .) (set $worker "root" .) }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $pod.name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "canaryloop.labels" $ | nindent 4 }}
spec:
  replicas: {{ $pod.replicas }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {{- include "canaryloop.selector" $pod | nindent 6 }}
  template: {{- include "canaryloop.pod" $pod | nindent 4 }}
{{- if and $.Values.podDisruptionBudget.enabled (gt (int $pod.replicas) 1) }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $pod.name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "canaryloop.labels" $ | nindent 4 }}
spec:
  maxUnavailable: 1
  # With Kafka away no pod is ready, which must not keep a node from being drained.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "canaryloop.selector" $pod | nindent 6 }}
{{- end }}
{{- end }}
{{- end }}
