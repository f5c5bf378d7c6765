# For a small population: half of all sessions go to the canary, so every user meets both versions.
# The image is set in ../by-user, where its tag is copied.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../by-user
patches:
  - target:
      kind: Canary
    patch: |
      - op: replace
        path: /spec/analysis/match
        value:
          - headers:
              x-session-bucket:
                regex: ^[0-4][0-9]$
      - op: replace
        path: /spec/analysis/webhooks/1/metadata/share
        value: 50%
