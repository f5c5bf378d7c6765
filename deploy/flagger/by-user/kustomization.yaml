apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - deployment.yaml
  - canary.yaml
# Flagger can set no header and read no Secret for a hook. token.env has the one line token=SECRET, and git ignores it.
# Whoever can read the Canary sees the token, so give it only the role release, for this agent.
configMapGenerator:
  - name: canaryloop-token
    envs: [token.env]
    options:
      annotations:
        config.kubernetes.io/local-config: "true"
# Flagger tells its hooks nothing of the workload, so the image's tag is copied to them, and to the agent.
# Set the image in deployment.yaml or with `images` in this file. An overlay's `images` comes too late to be copied.
replacements:
  - source:
      kind: Deployment
      name: bi
      fieldPath: spec.template.spec.containers.[name=agent].image
      options:
        delimiter: ":"
        # 2 where the registry's address has a port.
        index: 1
    targets:
      - select:
          kind: Deployment
          name: bi
        fieldPaths:
          - spec.template.spec.containers.[name=agent].env.[name=AGENT_VERSION].value
      - select:
          kind: Canary
          name: bi
        fieldPaths:
          - spec.analysis.webhooks.*.metadata.canary
  - source:
      kind: ConfigMap
      name: canaryloop-token
      fieldPath: data.token
    targets:
      - select:
          kind: Canary
          name: bi
        fieldPaths:
          - spec.analysis.webhooks.*.metadata.token
