# Prometheus rules for fivegate. docs/guides/runbook.md has a runbook entry under each alert's name.
# "critical" is worth waking someone for. `job` and `namespace` keep deployments apart.
# No record waits for the journal, so it never pages.
groups:
  - name: fivegate.flow
    rules:
      - alert: FivegateGateStalled
        expr: |
          max by (job, namespace, gate) (fivegate_oldest_waiting_seconds{gate!="journal"}) > 120
          and sum by (job, namespace, gate) (increase(fivegate_gate_seconds_count[3m])) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.gate }} has work waiting, and commits nothing"
          runbook: docs/guides/runbook.md#fivegategatestalled
      - alert: FivegateGateUnmeasured
        expr: |
          max by (job, namespace, gate) (last_over_time(fivegate_lag_records{gate!="journal"}[6h]))
          unless max by (job, namespace, gate) (fivegate_lag_records)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No worker of {{ $labels.gate }} is up and in reach of Kafka"
          runbook: docs/guides/runbook.md#fivegategateunmeasured
      - alert: FivegateLagging
        expr: max by (job, namespace, gate) (fivegate_oldest_waiting_seconds) > 300
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Records wait {{ $value | humanizeDuration }} for {{ $labels.gate }}"
          runbook: docs/guides/runbook.md#fivegatelagging
      - alert: FivegateOpenTransaction
        expr: max by (job, namespace, gate) (fivegate_open_transaction_seconds{gate!="journal"}) > 120
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "An open transaction holds up the input of {{ $labels.gate }}"
          runbook: docs/guides/runbook.md#fivegateopentransaction
      - alert: FivegateWaiting
        expr: max by (job, namespace, loop) (fivegate_loop_waiting) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.loop }} is waiting out an outage"
          runbook: docs/guides/runbook.md#fivegatewaiting
      - alert: FivegateWaitingForTable
        expr: max by (job, namespace, gate, table) (fivegate_table_waiting_seconds) > 120
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Records wait at {{ $labels.gate }} for the table {{ $labels.table }}"
          runbook: docs/guides/runbook.md#fivegatewaitingfortable
      - alert: FivegateWorkerRestarting
        expr: sum by (job, namespace, worker) (increase(fivegate_worker_restarts_total[15m])) > 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.worker }} keeps dying"
          runbook: docs/guides/runbook.md#fivegateworkerrestarting

  - name: fivegate.quality
    rules:
      - record: release:fivegate_outcomes:increase15m
        expr: sum by (job, namespace, value) (increase(fivegate_sliced_outcomes_total{slice="release"}[15m]))
      - record: release:fivegate_outcomes:increase6h
        expr: sum by (job, namespace, value) (increase(fivegate_sliced_outcomes_total{slice="release"}[6h]))
      - record: release:fivegate_rejections:increase15m
        expr: |
          sum by (job, namespace, value) (
            increase(fivegate_sliced_outcomes_total{slice="release", outcome=~"rejected_.*"}[15m]))
          or 0 * release:fivegate_outcomes:increase15m
      - record: release:fivegate_rejections:increase6h
        expr: |
          sum by (job, namespace, value) (
            increase(fivegate_sliced_outcomes_total{slice="release", outcome=~"rejected_.*"}[6h]))
          or 0 * release:fivegate_outcomes:increase6h
      # For each release, the share that was rejected of all the others' records.
      - record: release:fivegate_others_rejected:ratio6h
        expr: |
          (sum by (job, namespace) (release:fivegate_rejections:increase6h)
            - on (job, namespace) group_right release:fivegate_rejections:increase6h)
          / (sum by (job, namespace) (release:fivegate_outcomes:increase6h)
            - on (job, namespace) group_right release:fivegate_outcomes:increase6h)
      - alert: FivegateRejectionsAfterRelease
        expr: |
          release:fivegate_rejections:increase15m / release:fivegate_outcomes:increase15m
            > 2 * release:fivegate_others_rejected:ratio6h + 0.05
          and release:fivegate_outcomes:increase15m >= 50
          unless release:fivegate_outcomes:increase6h offset 3h
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the new release {{ $labels.value }} is rejected"
          runbook: docs/guides/runbook.md#fivegaterejectionsafterrelease
      - alert: FivegateTooManyReleases
        expr: release:fivegate_outcomes:increase15m{value="(other)"} > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Producers name more releases than can be told apart
          runbook: docs/guides/runbook.md#fivegatetoomanyreleases
      - alert: FivegateValidatorsDisagree
        expr: |
          sum by (job, namespace, contract, version) (
            increase(fivegate_second_opinions_total{result="disagreed"}[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: "The two validators disagree under {{ $labels.contract }}@{{ $labels.version }}"
          runbook: docs/guides/runbook.md#fivegatevalidatorsdisagree

  - name: fivegate.effects
    rules:
      - alert: FivegateIndeterminateEffects
        expr: max by (job, namespace, system) (fivegate_indeterminate_effects) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Effects in {{ $labels.system }} that may or may not have happened: {{ $value }}"
          runbook: docs/guides/runbook.md#fivegateindeterminateeffects
      - alert: FivegateEffectsDelayed
        expr: max by (job, namespace, system) (fivegate_oldest_effect_seconds) > 900
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "A command has waited {{ $value | humanizeDuration }} for {{ $labels.system }}"
          runbook: docs/guides/runbook.md#fivegateeffectsdelayed
      - alert: FivegateBudgetNearlySpent
        expr: max by (job, namespace, budget, tenant) (fivegate_budget_used_ratio) >= 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.tenant }} has used {{ $value | humanizePercentage }} of {{ $labels.budget }}"
          runbook: docs/guides/runbook.md#fivegatebudgetnearlyspent
      - alert: FivegateReviewsWaiting
        expr: max by (job, namespace) (fivegate_oldest_review_seconds) > 86400
        labels: {severity: warning}
        annotations:
          summary: A request has waited more than a day for a reviewer
          runbook: docs/guides/runbook.md#fivegatereviewswaiting
