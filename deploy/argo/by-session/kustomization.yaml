# For a small population: half of all sessions go to the canary, so every user meets both versions.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../by-user
patches:
  - target:
      kind: Rollout
    patch: |
      - op: replace
        path: /spec/strategy/canary/steps/0/setCanaryScale/weight
        value: 50
      - op: test
        path: /spec/strategy/canary/steps/1/analysis/args/4/name
        value: share
      - op: replace
        path: /spec/strategy/canary/steps/1/analysis/args/4/value
        value: 50%
  - target:
      kind: VirtualService
    patch: |
      - op: replace
        path: /spec/http/0/match
        value:
          - headers:
              x-session-bucket:
                regex: ^[0-4][0-9]$
