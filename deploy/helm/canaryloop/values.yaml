# The default is embedded: one pod with a volume. Setting kafka.servers gives front ends and workers instead.

# No image is published. Build deploy/Dockerfile, push it to your registry, and name it here.
image:
  repository: canaryloop
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The name of the Service and the stem of all others. Default: the release's name, with "canaryloop" in it.
fullnameOverride: ""

# Any of canaryloop's settings, such as maturity_minutes or kafka_tls. They go into a ConfigMap, so no passwords.
settings: {}

# Required, unless existingSecret has them. Kept in a Secret. By name, as in docs/operating/access.md:
#   on-call: {secret: "...", roles: [admin]}
#   bi-releases: {secret: "...", roles: [release], agent: bi}  # For Argo Rollouts, Flagger or CI.
tokens: {}
# Required in the same way with a ClickHouse server: 32 or more characters that never change. Kept in a Secret.
redactionKey: ""

kafka:
  # host:port,host:port. It needs a ClickHouse server too.
  servers: ""
  # Goes with settings.kafka_sasl_mechanism and settings.kafka_username. Kept in a Secret.
  password: ""

# Both are kept in a Secret.
clickhouse:
  # https://user@host:8443/database
  url: ""
  password: ""

# A Secret of your own, with any of the keys CANARYLOOP_TOKENS (in JSON), CANARYLOOP_REDACTION_KEY,
# CANARYLOOP_CLICKHOUSE_URL, CANARYLOOP_CLICKHOUSE_PASSWORD and CANARYLOOP_KAFKA_PASSWORD. It wins over the values above.
existingSecret: ""
# Secrets that hold certificates. Each key becomes the file /etc/canaryloop/secrets/SECRET/KEY.
mountedSecrets: []
# More variables, as in a container's env. They win over all of the above.
extraEnv: []

# The pods that run `canaryloop serve`: the embedded one, or the front ends. Above 1 needs Kafka.
replicaCount: 1
resources:
  requests: {cpu: 500m, memory: 1Gi}
  limits: {memory: 4Gi}

# With Kafka only. Workers beyond the topic's partitions get no events.
worker:
  replicaCount: 2
  resources:
    requests: {cpu: "1", memory: 512Mi}
    limits: {memory: 2Gi}

# The embedded pod's volume. Kubernetes refuses a change to these after the install.
persistence:
  size: 20Gi
  # Default: the cluster's. It must be a disk, not a network file system.
  storageClass: ""
  accessMode: ReadWriteOnce

# Reachable inside the cluster only. The pods answer to its names, that of externalUrl, and settings.allowed_hosts.
service:
  port: 8470
  annotations: {}

# Needs the Prometheus Operator. Its Prometheus may select monitors by a label, often `release`.
serviceMonitor:
  enabled: false
  interval: 15s
  labels: {}
  # The name and key of a Secret of your own that holds a token with the role read. Default: tokens.prometheus.
  credentials: {}

# The alerts, for this namespace alone. Needs the Prometheus Operator too, which may select rules by a label.
prometheusRule:
  enabled: false
  labels: {}
  # Where people can read docs/operating/runbook.md. Default: that bare path.
  runbookUrl: ""

# A ConfigMap for Grafana's sidecar. The dashboards show any namespace, so enable them in one release for each Grafana.
dashboards:
  enabled: false
  labels: {grafana_dashboard: "1"}
  annotations: {}

# Where a browser reaches the service, for the links in alerts and dashboards. Default: http://127.0.0.1:8470, which
# `kubectl port-forward` gives.
externalUrl: ""

# One at a time, for front ends and for workers, where there are several.
podDisruptionBudget:
  enabled: true

# How long a start may take, migrations included, before the container is restarted.
startupSeconds: 600

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
