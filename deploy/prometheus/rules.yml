# canaryloop's alerts. docs/operating/runbook.md explains each, and how to put your own addresses into the links.
#
# What front ends share comes from one of them, and moves when it stops. `max by` drops its instance, and
# `last_over_time` bridges the gap, so that an alert neither resolves nor starts its wait again.
# `namespace`, where there is one, keeps installations apart.
groups:
  - name: canaryloop-rollouts
    rules:
      - alert: CanaryloopRollback
        expr: |
          max by (namespace, rollout, agent) (last_over_time(canaryloop_rollout_verdict{verdict="rollback"}[2m])) == 1
        labels:
          severity: critical
        annotations:
          summary: Roll back {{ $labels.rollout }}, the canary of agent {{ $labels.agent }}.
          description: |-
            {{- $of := printf "namespace=%q, rollout=%q" $labels.namespace $labels.rollout -}}
            {{- $worse := printf `canaryloop_rollout_status{%s, guard="true", status="worse"}` $of -}}
            {{- $found := printf "max by (metric) (canaryloop_rollout_p_value{%s} and on (metric) %s)" $of $worse -}}
            {{- $watched := printf `label_replace(%s and on (metric) canaryloop_rollout_watched{%s}, "watched", "true", "", "")` $found $of -}}
            {{- range printf "%s or on (metric) %s" $watched $found | query | sortByLabel "metric" | sortByLabel "watched" -}}
              {{- $metric := printf "{%s, metric=%q}" $of .Labels.metric -}}
              {{- .Labels.metric }} is proven worse
              {{- with printf "max(canaryloop_rollout_onset_timestamp_seconds%s)" $metric | query }} since about {{ . | first | value | humanizeTimestamp | reReplaceAll ":00 [+]0000" "" }}{{ end }} (p = {{ printf "%.1g" .Value }}):
              {{- range printf "max by (arm, version, unit) (canaryloop_rollout_onset_value%s or canaryloop_rollout_value%s)" $metric $metric | query | sortByLabel "arm" }}
                {{- if eq .Labels.arm "control" }} against{{ end }}
                {{- if eq .Labels.unit "ratio" }} {{ humanizePercentage .Value }}
                {{- else }} {{ printf "%.3g" .Value }}{{ if ne .Labels.unit "number" }} {{ .Labels.unit }}{{ end }}
                {{- end }} on {{ .Labels.version }}
              {{- end }}.{{ " " }}
            {{- else -}}
              It was decided by hand, or on earlier numbers.{{ " " }}
            {{- end -}}
            The verdict stands until the rollout is closed.
          action: Send the canary's traffic back to control, then run `canaryloop rollout close {{ $labels.rollout }} --not-promoted`.
          runbook_url: docs/operating/runbook.md#canarylooprollback
          page_url: http://127.0.0.1:8470/rollouts/{{ $labels.rollout | urlquery }}
          sessions_url: >-
            http://127.0.0.1:8470/review?view=open&agent={{ $labels.agent | urlquery }}
            {{- with printf "canaryloop_rollout_info{namespace=%q, rollout=%q}" $labels.namespace $labels.rollout | query -}}
            &version={{ . | first | label "canary" | urlquery }}{{ end }}

      - alert: CanaryloopRollbackHidden
        expr: |
          max by (namespace, rollout, agent) (last_over_time(canaryloop_rollout_hidden_rollback[2m])) == 1
        labels:
          severity: critical
        annotations:
          summary: The canary of {{ $labels.rollout }} was proven harmful after a decision by hand, which the gates still follow.
          action: >-
            Run `canaryloop rollout decide {{ $labels.rollout }} withdraw --reason "Harm was measured"`, and send the
            canary's traffic back to control. If the harm is intended, decide again with a new reason.
          runbook_url: docs/operating/runbook.md#canarylooprollbackhidden
          page_url: http://127.0.0.1:8470/rollouts/{{ $labels.rollout | urlquery }}

      - alert: CanaryloopVerdictStale
        expr: |
          max by (namespace, rollout, agent) (last_over_time(canaryloop_rollout_stale[2m])) == 1
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: Rollout {{ $labels.rollout }} is not being evaluated, so harm to its users would go unseen.
          action: Read the log of the process that runs the periodic jobs. Give the canary no more traffic meanwhile.
          runbook_url: docs/operating/runbook.md#canaryloopverdictstale
          page_url: http://127.0.0.1:8470/rollouts/{{ $labels.rollout | urlquery }}

      - alert: CanaryloopPromotionBlocked
        expr: |
          max by (namespace, rollout, agent, code) (last_over_time(canaryloop_rollout_warning{blocks="true", code!="stale"}[2m]))
          and on (namespace, rollout) last_over_time(canaryloop_rollout_verdict{verdict=~"wait|inconclusive"}[2m]) == 1
          unless on (namespace, rollout) last_over_time(canaryloop_rollout_decided_by_hand[2m]) == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The warning {{ $labels.code }} blocks the promotion of {{ $labels.rollout }}.
          action: >-
            {{ if eq $labels.code "segment_harm" }}Read the harmed segment's sessions. If that harm is acceptable, decide by hand.
            {{- else if match "^(unknown_agent|unknown_control|no_match)$" $labels.code }}Check the rollout's agent, control and filter. If one is mistyped, close it and start it again.
            {{- else }}Read the warning on the rollout's page, and mend the routing, the telemetry or the setting that it names.
            {{- end }}
          runbook_url: docs/operating/runbook.md#canarylooppromotionblocked
          page_url: http://127.0.0.1:8470/rollouts/{{ $labels.rollout | urlquery }}

      - alert: CanaryloopEvidenceMissing
        expr: |
          max by (namespace, rollout, agent) (last_over_time(canaryloop_rollout_lacks_evidence[2m])) == 1
          and on (namespace, rollout) last_over_time(canaryloop_rollout_verdict{verdict=~"wait|inconclusive"}[2m]) == 1
          unless on (namespace, rollout) last_over_time(canaryloop_rollout_decided_by_hand[2m]) == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Rollout {{ $labels.rollout }} cannot be promoted, since too little shows whether the answers of agent {{ $labels.agent }} are any good.
          action: Have both versions send outcomes or feedback. To judge on cost and latency alone, start the rollout again with those as its guards.
          runbook_url: docs/operating/runbook.md#canaryloopevidencemissing
          page_url: http://127.0.0.1:8470/rollouts/{{ $labels.rollout | urlquery }}

      - alert: CanaryloopRolloutWaiting
        expr: |
          time() - max by (namespace, rollout, agent) (last_over_time(canaryloop_rollout_start_timestamp_seconds[2m])) > 3 * 86400
          and on (namespace, rollout) last_over_time(canaryloop_rollout_verdict{verdict="wait"}[2m]) == 1
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: Rollout {{ $labels.rollout }} has no verdict after {{ humanizeDuration $value }}.
          action: Read how much longer it needs on the rollout's page. Raise the canary's share, or decide by hand.
          runbook_url: docs/operating/runbook.md#canarylooprolloutwaiting
          page_url: http://127.0.0.1:8470/rollouts/{{ $labels.rollout | urlquery }}

      - alert: CanaryloopRolloutInconclusive
        expr: |
          max by (namespace, rollout, agent) (last_over_time(canaryloop_rollout_verdict{verdict="inconclusive"}[2m])) == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Rollout {{ $labels.rollout }} has passed its deadline with no verdict.
          action: Judge by the intervals on the rollout's page, and decide by hand.
          runbook_url: docs/operating/runbook.md#canarylooprolloutinconclusive
          page_url: http://127.0.0.1:8470/rollouts/{{ $labels.rollout | urlquery }}

  - name: canaryloop-agents
    rules:
      # Turned so that higher is worse for every metric.
      - record: version:canaryloop_failure:ratio
        expr: |
          1 - max by (namespace, agent, version, window, metric) (last_over_time(canaryloop_version_ratio{metric="completion"}[2m]))
          or max by (namespace, agent, version, window, metric) (last_over_time(canaryloop_version_ratio{metric=~"handoff|error|thumbs_down|reask|pushback|non_answer|tool_error"}[2m]))

      # What each of those is a share of.
      - record: version:canaryloop_sample:size
        expr: |
          0 * version:canaryloop_failure:ratio{metric="error"} + ignoring (metric) group_left ()
            max by (namespace, agent, version, window) (last_over_time(canaryloop_version_turns[2m]))
          or 0 * version:canaryloop_failure:ratio{metric!="error"} + ignoring (metric) group_left ()
            max by (namespace, agent, version, window) (last_over_time(canaryloop_version_sessions[2m]))

      # Versions are pooled, so that a release which skipped its canary shows too.
      - record: agent:canaryloop_sample:size
        expr: sum without (version) (version:canaryloop_sample:size)

      - record: agent:canaryloop_failure:ratio
        expr: sum without (version) (version:canaryloop_failure:ratio * version:canaryloop_sample:size) / agent:canaryloop_sample:size

      # The baseline of a window is the rest of the week.
      - record: agent:canaryloop_baseline:size
        expr: agent:canaryloop_sample:size{window="7d"} - ignoring (window) group_right () agent:canaryloop_sample:size{window!="7d"}

      # The window's ratio minus its baseline's.
      - record: agent:canaryloop_failure:rise
        expr: |
          (agent:canaryloop_failure:ratio - ignoring (window) group_left () agent:canaryloop_failure:ratio{window="7d"})
          * (1 + agent:canaryloop_sample:size / (agent:canaryloop_baseline:size > 0))

      # The standard error of that rise, as in the pooled test of two proportions.
      - record: agent:canaryloop_failure:stderr
        expr: |
          sqrt(
            (1 / agent:canaryloop_sample:size + 1 / (agent:canaryloop_baseline:size > 0))
            * ignoring (window) group_left ()
            (agent:canaryloop_failure:ratio{window="7d"} * (1 - agent:canaryloop_failure:ratio{window="7d"}))
          )

      # A promoted rollout that nobody closed must not mute its agent for good, nor must one that reads wait for being stale.
      - record: agent:canaryloop_rollout_under_way:max
        expr: |
          max by (namespace, agent) (
            canaryloop_rollout_verdict{verdict!="promote"} == 1
            unless on (namespace, rollout) canaryloop_rollout_stale == 1
          )

      # Five standard errors, since it is read all the time and one user's sessions are alike. A canary's sessions stay
      # in a window for its length, and an hour more for maturity.
      - alert: CanaryloopQualityDropped
        expr: |
          agent:canaryloop_failure:rise >= 0.05
          and agent:canaryloop_failure:rise >= 5 * agent:canaryloop_failure:stderr
          and agent:canaryloop_failure:rise * agent:canaryloop_sample:size >= 20
          and agent:canaryloop_sample:size >= 100
          and agent:canaryloop_baseline:size >= 500
          unless on (namespace, agent) max_over_time(agent:canaryloop_rollout_under_way:max[2h])
          unless (
            agent:canaryloop_failure:rise{window="1d"}
            and on (namespace, agent) max_over_time(agent:canaryloop_rollout_under_way:max[25h])
          )
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: >-
            Agent {{ $labels.agent }} is worse on {{ $labels.metric }} over the last {{ $labels.window }} than in the rest
            of the week, by {{ humanizePercentage $value | reReplaceAll "%" " points" }}, with no rollout under way.
          action: Read the failing sessions, and look for a change in the provider's model, a tool or the data.
          runbook_url: docs/operating/runbook.md#canaryloopqualitydropped
          page_url: http://127.0.0.1:8470/review?view=open&agent={{ $labels.agent | urlquery }}

      # The same hour last week says whether silence is usual. With no such sample, yesterday's does.
      - alert: CanaryloopAgentSilent
        expr: |
          time() - max by (namespace, agent) (last_over_time(canaryloop_agent_last_turn_timestamp_seconds[2m])) > 3600
          and (
            sum by (namespace, agent) (max by (namespace, agent, version) (last_over_time(canaryloop_version_turns{window="1h"}[2m] offset 1w)))
            or sum by (namespace, agent) (max by (namespace, agent, version) (last_over_time(canaryloop_version_turns{window="1h"}[2m] offset 1d)))
          ) >= 100
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Agent {{ $labels.agent }} has had no turn for {{ humanizeDuration $value }}, at an hour when it is usually busy.
          action: Check that the agent is up, and that its events reach canaryloop.
          runbook_url: docs/operating/runbook.md#canaryloopagentsilent
          page_url: http://127.0.0.1:8470/

      - alert: CanaryloopBudgetPassed
        expr: |
          max by (namespace, agent, period) (last_over_time(canaryloop_agent_spend_usd[2m]))
          > max by (namespace, agent, period) (last_over_time(canaryloop_agent_budget_usd[2m]))
        labels:
          severity: warning
        annotations:
          summary: Agent {{ $labels.agent }} has spent ${{ printf "%.2f" $value }} this {{ $labels.period }}, which is over its budget.
          action: See whether traffic or the cost of a session rose. Limit the agent or raise the budget, which itself stops nothing.
          runbook_url: docs/operating/runbook.md#canaryloopbudgetpassed
          page_url: http://127.0.0.1:8470/

      # Until half is spent, the forecast is mostly guess.
      - alert: CanaryloopBudgetAtRisk
        expr: |
          max by (namespace, agent, period) (last_over_time(canaryloop_agent_spend_forecast_usd[2m]))
          > max by (namespace, agent, period) (last_over_time(canaryloop_agent_budget_usd[2m]))
          and max by (namespace, agent, period) (last_over_time(canaryloop_agent_spend_usd[2m]))
            / max by (namespace, agent, period) (last_over_time(canaryloop_agent_budget_usd[2m])) >= 0.5 <= 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Agent {{ $labels.agent }} is on course to spend ${{ printf "%.2f" $value }} this {{ $labels.period }}, which is over its budget.
          action: See whether traffic or the cost of a session rose, while there is budget left.
          runbook_url: docs/operating/runbook.md#canaryloopbudgetatrisk
          page_url: http://127.0.0.1:8470/

      # A week's batch is capped, so old items remain after a review that was done well. Their age alone says nothing.
      - alert: CanaryloopReviewOverdue
        expr: |
          max by (namespace, agent) (last_over_time(canaryloop_review_open_items[2m])) > 0
          and on (namespace, agent) time() - last_over_time(canaryloop_review_oldest_item_timestamp_seconds[2m]) > 10 * 86400
          unless on (namespace, agent) time() - last_over_time(canaryloop_review_last_timestamp_seconds[2m]) <= 10 * 86400
        for: 1h
        labels:
          severity: info
        annotations:
          summary: Nobody has reviewed agent {{ $labels.agent }} for 10 days, and {{ printf "%.0f" $value }} items wait.
          action: Ask the agent's quality lead to do this week's batch.
          runbook_url: docs/operating/runbook.md#canaryloopreviewoverdue
          page_url: http://127.0.0.1:8470/review?agent={{ $labels.agent | urlquery }}

  - name: canaryloop-pipeline
    rules:
      # The first line names an installation that vanished. The second holds where none was ever scraped.
      - alert: CanaryloopDown
        expr: |
          (group by (namespace) (last_over_time(canaryloop_store_up[1d])) unless on (namespace) canaryloop_store_up)
          or on () absent(canaryloop_store_up)
        for: 3m
        labels:
          severity: critical
        annotations:
          summary: Prometheus reaches no front end of canaryloop, so its other alerts are blind.
          action: Check the service and Prometheus's targets. Give no canary more traffic meanwhile.
          runbook_url: docs/operating/runbook.md#canaryloopdown
          page_url: http://127.0.0.1:8470/readyz

      - alert: CanaryloopProcessDown
        expr: up{job=~".*canaryloop.*"} == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} of {{ $labels.job }} does not answer scrapes."
          action: Read that process's log, and restart it.
          runbook_url: docs/operating/runbook.md#canaryloopprocessdown
          page_url: http://127.0.0.1:8470/readyz

      - alert: CanaryloopStoreDown
        expr: min by (namespace) (canaryloop_store_up) == 0
        for: 3m
        labels:
          severity: critical
        annotations:
          summary: ClickHouse does not answer a front end of canaryloop, so its reports and gates fail.
          action: Check ClickHouse, its disk, and the address and password in the settings.
          runbook_url: docs/operating/runbook.md#canaryloopstoredown
          page_url: http://127.0.0.1:8470/readyz

      - alert: CanaryloopDataLost
        expr: max by (namespace) (canaryloop_lost_parts) > 0
        labels:
          severity: critical
        annotations:
          summary: A damaged file has lost data that canaryloop had stored, and that it cannot derive again.
          action: Check the disk. Then send the data again, restore a backup, or accept the loss.
          runbook_url: docs/operating/runbook.md#canaryloopdatalost
          page_url: http://127.0.0.1:8470/doctor

      - alert: CanaryloopDiskLow
        expr: max by (namespace) (2 * canaryloop_disk_needed_bytes + 64 * 2^20 - canaryloop_disk_free_bytes) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The disk of canaryloop will soon be too full to erase or expire anything.
          action: Enlarge the disk, or move other files off it.
          runbook_url: docs/operating/runbook.md#canaryloopdisklow
          page_url: http://127.0.0.1:8470/doctor

      - alert: CanaryloopOverviewStale
        expr: |
          max by (namespace) (canaryloop_store_up) == 1
          unless on (namespace) canaryloop_overview_stale == 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: No front end gives current quality, spend or review work, so their alerts are blind.
          action: Check that every front end is scraped, and read the log of the process that runs the periodic jobs.
          runbook_url: docs/operating/runbook.md#canaryloopoverviewstale
          page_url: http://127.0.0.1:8470/

      - alert: CanaryloopIngestStalled
        expr: |
          max by (namespace) (canaryloop_store_lag_seconds) > 120
          unless on (namespace) rate(canaryloop_insert_duration_seconds_count[3m]) > 0
        for: 3m
        labels:
          severity: critical
        annotations:
          summary: Events have waited {{ humanizeDuration $value }} to be stored, and none is getting through. Verdicts stand still.
          action: Check ClickHouse and its disk, and on Kafka the workers and the brokers.
          runbook_url: docs/operating/runbook.md#canaryloopingeststalled
          page_url: http://127.0.0.1:8470/readyz

      - alert: CanaryloopIngestLagging
        expr: |
          label_replace(max by (namespace) (canaryloop_store_lag_seconds), "stage", "store", "", "") > 60
          or label_replace(max by (namespace) (last_over_time(canaryloop_settle_lag_seconds[2m])), "stage", "settle", "", "") > 60
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Events wait {{ humanizeDuration $value }} at the stage {{ $labels.stage }}, which holds verdicts back.
          action: Let an import finish. Otherwise add workers for the stage store, or give ClickHouse more CPU for settle.
          runbook_url: docs/operating/runbook.md#canaryloopingestlagging
          page_url: http://127.0.0.1:8470/

      - alert: CanaryloopIngestFailing
        expr: |
          sum by (namespace, route) (rate(canaryloop_request_duration_seconds_count{status=~"5..",
            route=~"/v1/(events|traces|logs|browser/events)|/api/public/(otel/v1/traces|scores|ingestion)"}[5m]))
          / sum by (namespace, route) (rate(canaryloop_request_duration_seconds_count[5m])) > 0.05
          and sum by (namespace, route) (increase(canaryloop_request_duration_seconds_count{status=~"5.."}[5m])) >= 5
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: "{{ humanizePercentage $value }} of requests to {{ $labels.route }} fail. Senders that do not retry lose them."
          action: Read the reason at /readyz. If it is ready, the buffer is full, so add front ends or raise buffer_bytes.
          runbook_url: docs/operating/runbook.md#canaryloopingestfailing
          page_url: http://127.0.0.1:8470/readyz

      - alert: CanaryloopIngestRejecting
        expr: |
          sum by (namespace) (rate(canaryloop_events_rejected_total[30m]))
          / (sum by (namespace) (rate(canaryloop_events_rejected_total[30m])) + sum by (namespace) (rate(canaryloop_events_accepted_total[30m]))) > 0.01
          and sum by (namespace) (increase(canaryloop_events_rejected_total[30m])) >= 10
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ humanizePercentage $value }} of events are refused as invalid, and are not stored."
          action: Read `rejected` in the replies that the sender gets, mend it, and send those events again.
          runbook_url: docs/operating/runbook.md#canaryloopingestrejecting
          page_url: http://127.0.0.1:8470/v1/events/schema

      - alert: CanaryloopDeadLetters
        expr: sum by (namespace, reason) (increase(canaryloop_dead_letters_total[1h])) > 0
        labels:
          severity: warning
        annotations:
          summary: Events from Kafka became dead letters in the last hour, as {{ $labels.reason }}.
          action: Run `canaryloop dead-letters list`, mend the producer, and replay or clear them.
          runbook_url: docs/operating/runbook.md#canaryloopdeadletters
          page_url: http://127.0.0.1:8470/v1/events/schema

      # A message that is only held, as for a stale rollout, has no failures. A channel may ask for an hour's pause.
      - alert: CanaryloopNotificationsFailing
        expr: |
          max by (namespace, channel) (last_over_time(canaryloop_notifications_pending[2m])) > 0
          and on (namespace, channel) increase(canaryloop_notifications_failed_total[70m]) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The channel {{ $labels.channel }} is not taking notifications, so it would not hear of a rollback.
          action: Run `canaryloop notify test {{ $labels.channel }}`, which gives the cause. Messages are retried for a day.
          runbook_url: docs/operating/runbook.md#canaryloopnotificationsfailing
          page_url: http://127.0.0.1:8470/

      - alert: CanaryloopNotificationAbandoned
        expr: max by (namespace, channel) (increase(canaryloop_notifications_abandoned_total[1d])) > 0
        labels:
          severity: warning
        annotations:
          summary: A notification to {{ $labels.channel }} was given up, and will never arrive.
          action: Mend the channel, and tell its readers of the verdicts and budgets that stand on the overview.
          runbook_url: docs/operating/runbook.md#canaryloopnotificationabandoned
          page_url: http://127.0.0.1:8470/
