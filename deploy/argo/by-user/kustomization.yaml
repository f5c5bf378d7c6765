apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - analysis-templates.yaml
  - routing.yaml
  - rollout.yaml
