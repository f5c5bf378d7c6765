apiVersion: apps/v1
kind: Deployment
metadata:
  name: bi
spec:
  selector:
    matchLabels:
      app: bi
  template:
    metadata:
      labels:
        app: bi
    spec:
      containers:
        - name: agent
          # The one line that a release changes. Give each release a tag of its own.
          image: registry.example.com/bi-agent:v1
          ports:
            - name: http
              containerPort: 8080
          env:
            # The agent sends this as the `version` of its events. kustomization.yaml fills it in.
            - name: AGENT_VERSION
              value: ""
