apiVersion: argoproj.io/v1alpha1
kind: Rollout
metadata:
  name: bi
  annotations:
    # See ../notifications.yaml.
    notifications.argoproj.io/subscribe.on-canaryloop-abort.canaryloop: ""
spec:
  replicas: 4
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
          image: registry.example.com/bi-agent:v1
          ports:
            - name: http
              containerPort: 8080
          env:
            # The agent sends this as the `version` of its events.
            - name: AGENT_VERSION
              valueFrom:
                fieldRef:
                  fieldPath: metadata.labels['rollouts-pod-template-hash']
  strategy:
    canary:
      stableService: bi-stable
      canaryService: bi-canary
      trafficRouting:
        managedRoutes:
          - name: canary-buckets
        istio:
          virtualService:
            name: bi
            routes:
              - everyone-else
      # No setWeight step: a weight splits requests, so one user would meet both versions.
      steps:
        - setCanaryScale:
            weight: 10
        - analysis:
            templates:
              - templateName: canaryloop-start
            args:
              - &name
                name: name
                valueFrom:
                  fieldRef:
                    fieldPath: metadata.name
              - &canary
                name: canary
                valueFrom:
                  podTemplateHashValue: Latest
              - name: control
                valueFrom:
                  podTemplateHashValue: Stable
              - name: agent
                value: bi
              # The share of the buckets that the next step matches.
              - name: share
                value: 10%
              - name: deadline
                value: 72h
        - setHeaderRoute:
            name: canary-buckets
            match:
              # The caller sets it to a hash of the user's id, from 00 to 99.
              - headerName: x-user-bucket
                headerValue:
                  regex: ^0[0-9]$
        # A step, since a background analysis holds nothing back: the release would end while it still read `wait`.
        - analysis:
            templates:
              - templateName: canaryloop-gate
            args: [*name, *canary]
        - analysis:
            templates:
              - templateName: canaryloop-close
            args: [*name, *canary]
