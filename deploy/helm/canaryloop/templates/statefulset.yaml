{{- if not .Values.kafka.servers }}
{{- $pod := dict "root" . "command" "serve" "port" 8470 "resources" .Values.resources }}
# Unlike a Deployment, a StatefulSet ends its pod before it starts the next, so the volume never has two.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ include "canaryloop.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "canaryloop.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicaCount }}
  serviceName: {{ include "canaryloop.name" . }}
  # In order, a pod that never became ready would hold up the upgrade that mends it.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "canaryloop.selector" $pod | nindent 6 }}
  template: {{- include "canaryloop.pod" $pod | nindent 4 }}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [{{ .Values.persistence.accessMode }}]
        {{- with .Values.persistence.storageClass }}
        storageClassName: {{ . | quote }}
        {{- end }}
        resources:
          requests:
            storage: {{ .Values.persistence.size | quote }}
{{- end }}
