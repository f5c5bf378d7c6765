# A Rollout that is aborted or reverted runs no further step, so a notification closes its rollout. Merge this into the
# controller's ConfigMap, once for each cluster:
#   kubectl -n argo-rollouts patch configmap argo-rollouts-notification-configmap --patch-file notifications.yaml
# Where that ConfigMap does not exist yet: kubectl -n argo-rollouts create -f notifications.yaml
# The token is the key canaryloop-token of the Secret argo-rollouts-notification-secret, in the same namespace.
# It needs the role release, for all agents.
apiVersion: v1
kind: ConfigMap
metadata:
  name: argo-rollouts-notification-configmap
data:
  service.webhook.canaryloop: |
    url: http://canaryloop.canaryloop.svc:8470
    headers:
      - name: Content-Type
        value: application/json
      - name: Authorization
        value: Bearer $canaryloop-token
  trigger.on-canaryloop-abort: |
    - when: rollout.status.abort == true
      send: [canaryloop-close]
  template.canaryloop-close: |
    webhook:
      canaryloop:
        method: POST
        path: /v1/rollouts/{{.rollout.metadata.name}}/close
        body: |
          {"canary": "{{.rollout.status.currentPodHash}}", "promoted": false, "reason": "Argo Rollouts aborted the release."}
  # After a revert Argo no longer knows the canary, so it names the stable version. A first deployment has no rollout.
  trigger.on-canaryloop-stable: |
    - when: rollout.status.stableRS == rollout.status.currentPodHash && rollout.metadata.annotations["rollout.argoproj.io/revision"] not in [nil, "1"]
      send: [canaryloop-stable]
  template.canaryloop-stable: |
    webhook:
      canaryloop:
        method: POST
        path: /v1/rollouts/{{.rollout.metadata.name}}/close
        body: |
          {"serving": "{{.rollout.status.stableRS}}", "reason": "Argo Rollouts left {{.rollout.status.stableRS}} serving all traffic."}
