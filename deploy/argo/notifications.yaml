# An aborted Rollout runs no further step, so a notification closes its rollout. Merge this into the controller's
# ConfigMap, once for each cluster:
#   kubectl -n argo-rollouts patch configmap argo-rollouts-notification-configmap --patch-file notifications.yaml
# Where that ConfigMap does not exist yet: kubectl -n argo-rollouts create -f notifications.yaml
# The token is the key canaryloop-token of the Secret argo-rollouts-notification-secret, in the same namespace.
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
