global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [canaryloop-rules.yml]

scrape_configs:
  - job_name: canaryloop
    authorization:
      credentials_file: /run/secrets/prometheus-token
    static_configs:
      - targets: ["front-end:8470"]
  # Compose's DNS gives one address for each worker. A static target would reach one of them at random.
  - job_name: canaryloop-worker
    authorization:
      credentials_file: /run/secrets/prometheus-token
    dns_sd_configs:
      - names: [worker]
        type: A
        port: 8471
        refresh_interval: 15s
