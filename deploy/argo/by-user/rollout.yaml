apiVersion: argoproj.io/v1alpha1
kind: Rollout
metadata:
  name: bi
  annotations:
    # See ../notifications.yaml.
    notifications.argoproj.io/subscribe.on-canaryloop-abort.canaryloop: ""
    notifications.argoproj.io/subscribe.on-canaryloop-stable.canaryloop: ""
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
      # Without this, one unready stable pod keeps an aborted canary's users on the canary. It also lets a promotion
      # move all traffic once this share of the new pods is ready.
      replicaProgressThreshold:
        type: Percent
        value: 75
      trafficRouting:
        istio:
          virtualService:
            name: bi
            routes:
              - canary-buckets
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
              # The share of the buckets that routing.yaml matches.
              - name: share
                value: 10%
              - name: deadline
                value: 72h
        # All requests of the canary's buckets, and no others. A lower weight would send one user to both versions.
        # Not setHeaderRoute: Argo removes that route when the canary has no ready pod, and never sets it again.
        - setWeight: 100
        # A step, since a background analysis holds nothing back: the release would end while it still read `wait`.
        - analysis:
            templates:
              - templateName: canaryloop-gate
            args: [*name, *canary]
        - analysis:
            templates:
              - templateName: canaryloop-close
            args: [*name, *canary]
