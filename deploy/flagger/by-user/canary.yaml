# Apply with `kubectl apply -k`: kustomization.yaml writes the image's tag into each `canary` below, and fills in `token`.
# Only hooks whose failure costs nothing are used. A failed `pre-rollout` or `rollout` hook counts toward a rollback.
apiVersion: flagger.app/v1beta1
kind: Canary
metadata:
  name: bi
spec:
  provider: istio
  targetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: bi
  service:
    port: 8080
  analysis:
    interval: 30s
    # For checks of your own. Nothing below counts toward it.
    threshold: 5
    # One iteration opens the route. After it, the `promote` hook holds the release for as long as it takes.
    iterations: 1
    # No stepWeight: a weight splits requests, and sessionAffinity pins a browser, not a user.
    match:
      - headers:
          # The caller sets it to a hash of the user's id, from 00 to 99.
          x-user-bucket:
            regex: ^0[0-9]$
    webhooks:
      # No user reaches the canary until the service has taken the rollout.
      - name: start
        type: confirm-rollout
        url: http://canaryloop.canaryloop.svc:8470/v1/flagger/bi/start
        # Guards, margins and the other options of a rollout go here and in the next hook, as strings.
        metadata:
          agent: bi
          canary: ""
          token: ""
          deadline: 72h
      # The share is true only now that the route is open. This also starts a release that overtakes another,
      # for which Flagger skips confirm-rollout.
      - name: routed
        type: confirm-promotion
        url: http://canaryloop.canaryloop.svc:8470/v1/flagger/bi/start
        metadata:
          agent: bi
          canary: ""
          token: ""
          deadline: 72h
          share: 10%
      - name: promote
        type: confirm-promotion
        url: http://canaryloop.canaryloop.svc:8470/v1/flagger/bi/promote
        metadata:
          canary: ""
          token: ""
      # A success here means: roll back. This also ends a release that is reverted, which Flagger does not notice.
      - name: rollback
        type: rollback
        url: http://canaryloop.canaryloop.svc:8470/v1/flagger/bi/rollback
        metadata:
          canary: ""
          token: ""
      - name: close
        type: post-rollout
        url: http://canaryloop.canaryloop.svc:8470/v1/flagger/bi/close
        retries: 3
        metadata:
          canary: ""
          token: ""
