# canaryloop on Kafka, on one machine. It needs six secrets, in the environment or in .env: see docs/operating/deploy.md.
name: canaryloop

x-service: &service
  restart: unless-stopped
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: local

x-checks: &checks
  interval: 10s
  timeout: 10s
  retries: 3
  start_period: 120s

x-canaryloop: &canaryloop
  <<: *service
  build:
    context: ../..
    dockerfile: deploy/Dockerfile
  environment:
    CANARYLOOP_CONFIG: /etc/canaryloop/canaryloop.toml
    CANARYLOOP_KAFKA_SERVERS: kafka:19092
    CANARYLOOP_CLICKHOUSE_URL: http://canaryloop@clickhouse:8123/canaryloop
    CANARYLOOP_CLICKHOUSE_PASSWORD: &clickhouse-password ${CLICKHOUSE_PASSWORD:?Choose a password for ClickHouse. See docs/operating/deploy.md.}
    CANARYLOOP_REDACTION_KEY: ${REDACTION_KEY:?Choose a key for the placeholders of redaction. See docs/operating/deploy.md.}
    # Add a line for each further application and person. See docs/operating/access.md.
    CANARYLOOP_TOKENS: |
      {
        "ingest": {"roles": ["ingest"], "secret": "${INGEST_TOKEN:?Choose a token for your agents. See docs/operating/deploy.md.}"},
        "prometheus": {"roles": ["read"], "secret": "${PROMETHEUS_TOKEN:?Choose a token for Prometheus. See docs/operating/deploy.md.}"},
        "admin": {"roles": ["admin"], "secret": "${ADMIN_TOKEN:?Choose a token for yourself. See docs/operating/deploy.md.}"}
      }
  volumes:
    - ./canaryloop.toml:/etc/canaryloop/canaryloop.toml:ro
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  init: true
  # Longer than the 20 seconds that requests under way get.
  stop_grace_period: 30s
  depends_on:
    kafka: {condition: service_healthy}
    clickhouse: {condition: service_healthy}

services:
  front-end:
    <<: *canaryloop
    command: [serve, --host, 0.0.0.0, --port, "8470"]
    ports: ["127.0.0.1:8470:8470"]
    healthcheck:
      <<: *checks
      # The image has no curl. The empty ProxyHandler keeps the check away from a proxy that Docker has set.
      test:
        - CMD
        - python
        - -c
        - &fetch "import sys, urllib.request as web; web.build_opener(web.ProxyHandler({})).open(sys.argv[1])"
        - http://127.0.0.1:8470/readyz

  worker:
    <<: *canaryloop
    command: [worker, --host, 0.0.0.0, --port, "8471"]
    deploy:
      replicas: ${WORKERS:-2}
    healthcheck:
      <<: *checks
      test: [CMD, python, -c, *fetch, "http://127.0.0.1:8471/readyz"]

  kafka:
    <<: *service
    image: apache/kafka:4.4.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@127.0.0.1:19093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
      # HOST is for applications on this machine that produce straight to the topic.
      KAFKA_LISTENERS: INTERNAL://:19092,HOST://:9092,CONTROLLER://127.0.0.1:19093
      KAFKA_ADVERTISED_LISTENERS: INTERNAL://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INTERNAL:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      # With no replica to fall back on, a record must be on disk before it is acknowledged.
      KAFKA_LOG_FLUSH_INTERVAL_MESSAGES: 1
      # canaryloop creates its topics, with their partitions and retention.
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      # The image's default is under /tmp, outside the volume.
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes:
      - kafka:/var/lib/kafka/data
    ports: ["127.0.0.1:9092:9092"]
    stop_grace_period: 60s
    healthcheck:
      <<: *checks
      # Each check starts a JVM.
      interval: 20s
      timeout: 20s
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]

  clickhouse:
    <<: *service
    # The release of the embedded engine, which the tests run on.
    image: clickhouse/clickhouse-server:26.11
    environment:
      CLICKHOUSE_USER: canaryloop
      CLICKHOUSE_PASSWORD: *clickhouse-password
    volumes:
      - clickhouse:/var/lib/clickhouse
      - ./clickhouse.xml:/etc/clickhouse-server/config.d/canaryloop.xml:ro
    ulimits:
      nofile: 262144
    stop_grace_period: 60s
    healthcheck:
      <<: *checks
      test: [CMD, wget, -q, -Y, "off", -O, /dev/null, "http://127.0.0.1:8123/ping"]

  prometheus:
    <<: *service
    image: prom/prometheus:v3.15.1
    volumes:
      - prometheus:/prometheus
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../prometheus/rules.yml:/etc/prometheus/canaryloop-rules.yml:ro
    secrets: [prometheus-token]
    ports: ["127.0.0.1:9090:9090"]
    healthcheck:
      <<: *checks
      test: [CMD, wget, -q, -Y, "off", -O, /dev/null, "http://127.0.0.1:9090/-/ready"]

  grafana:
    <<: *service
    image: grafana/grafana:12.4.10
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?Choose a password for Grafana's user admin. See docs/operating/deploy.md.}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/canaryloop/canaryloop-rollouts.json
      # Everything that would call Grafana's makers.
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_PLUGINS_PUBLIC_KEY_RETRIEVAL_DISABLED: "true"
      GF_SECURITY_DISABLE_GRAVATAR: "true"
    volumes:
      - grafana:/var/lib/grafana
      - ../grafana/provisioning/datasource.yaml:/etc/grafana/provisioning/datasources/prometheus.yaml:ro
      - ../grafana/provisioning/dashboards.yaml:/etc/grafana/provisioning/dashboards/canaryloop.yaml:ro
      - ../grafana/dashboards:/etc/grafana/canaryloop:ro
    ports: ["127.0.0.1:3000:3000"]
    depends_on: [prometheus]
    healthcheck:
      <<: *checks
      test: [CMD, wget, -q, -Y, "off", -O, /dev/null, "http://127.0.0.1:3000/api/health"]

secrets:
  prometheus-token:
    environment: PROMETHEUS_TOKEN

volumes:
  kafka:
  clickhouse:
  prometheus:
  grafana:
