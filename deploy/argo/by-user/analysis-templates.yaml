# Needs Argo Rollouts 1.9 or later.
# Keep `url` on the cluster's own Service: Argo takes any 2xx reply that is not JSON, such as a login page, as a success.
# They need the Secret canaryloop-token beside the Rollout, with a token of the role release. See docs/guides/gates.md.
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata:
  name: canaryloop-start
spec:
  args:
    - name: url
      value: http://canaryloop.canaryloop.svc:8470
    - name: token
      valueFrom:
        secretKeyRef: {name: canaryloop-token, key: token}
    - name: name
    - name: agent
    - name: control
    - name: canary
    - name: share
    - name: deadline
  metrics:
    - name: start
      # While the service is away the release waits here, with no user on the canary.
      consecutiveErrorLimit: 1000000
      successCondition: result == "{{args.canary}}"
      provider:
        web:
          method: POST
          url: "{{args.url}}/v1/rollouts"
          headers:
            - {key: Authorization, value: "Bearer {{args.token}}"}
          # Guards, margins and the other options of a rollout go here.
          jsonBody:
            name: "{{args.name}}"
            agent: "{{args.agent}}"
            control: "{{args.control}}"
            canary: "{{args.canary}}"
            share: "{{args.share}}"
            deadline: "{{args.deadline}}"
          jsonPath: "{$.canary}"
---
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata:
  name: canaryloop-gate
spec:
  args:
    - name: url
      value: http://canaryloop.canaryloop.svc:8470
    - name: token
      valueFrom:
        secretKeyRef: {name: canaryloop-token, key: token}
    - name: name
    - name: canary
  metrics:
    - name: verdict
      # Both are needed. With one alone, Argo takes `wait` for the other.
      successCondition: result.verdict == "promote"
      failureCondition: result.verdict == "rollback"
      # The first `rollback` aborts, and the first `promote` ends the step.
      failureLimit: 0
      # Without this, reaching `count` on nothing but `wait` is a success. With it, the Rollout pauses.
      consecutiveSuccessLimit: 1
      interval: 1m
      # Thirty days. Argo asks on past the rollout's deadline, so that it follows a person's decision.
      count: 43200
      inconclusiveLimit: 43200
      # By default the fifth error in a row aborts, which a restart of the service would cause.
      consecutiveErrorLimit: 1000000
      provider:
        web:
          url: "{{args.url}}/v1/rollouts/{{args.name}}/gate?canary={{args.canary}}"
          headers:
            - {key: Authorization, value: "Bearer {{args.token}}"}
          jsonPath: "{$}"
---
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata:
  name: canaryloop-close
spec:
  args:
    - name: url
      value: http://canaryloop.canaryloop.svc:8470
    - name: token
      valueFrom:
        secretKeyRef: {name: canaryloop-token, key: token}
    - name: name
    - name: canary
  metrics:
    # It has no condition, so it cannot abort a release that has passed.
    - name: close
      consecutiveErrorLimit: 1000000
      provider:
        web:
          method: POST
          url: "{{args.url}}/v1/rollouts/{{args.name}}/close"
          headers:
            - {key: Authorization, value: "Bearer {{args.token}}"}
          jsonBody:
            canary: "{{args.canary}}"
            promoted: true
            reason: Argo Rollouts promoted the canary.
