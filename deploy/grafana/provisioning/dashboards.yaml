apiVersion: 1

providers:
  - name: canaryloop
    folder: canaryloop
    type: file
    options:
      path: /etc/grafana/canaryloop
