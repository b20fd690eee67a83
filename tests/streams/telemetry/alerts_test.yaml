# For `promtool test rules`. In each test one series should fire, and its neighbours stay quiet.
rule_files: [../../../helm/fivegate/files/alerts.yaml]
evaluation_interval: 1m

tests:
  - name: a gate that is stuck, beside one that is idle, one that is slow, and a stuck journal
    interval: 1m
    input_series:
      - {series: 'fivegate_oldest_waiting_seconds{gate="policy"}', values: 0+60x9 0x20}
      - {series: 'fivegate_gate_seconds_count{gate="policy"}', values: 7x30}
      - {series: 'fivegate_oldest_waiting_seconds{gate="effect"}', values: 0x30}
      - {series: 'fivegate_gate_seconds_count{gate="effect"}', values: 7x30}
      - {series: 'fivegate_oldest_waiting_seconds{gate="evidence"}', values: 600x30}
      - {series: 'fivegate_gate_seconds_count{gate="evidence"}', values: 0+100x30}
      - {series: 'fivegate_oldest_waiting_seconds{gate="journal"}', values: 0+60x9 0x20}
      - {series: 'fivegate_gate_seconds_count{gate="journal"}', values: 7x30}
    alert_rule_test:
      - {alertname: FivegateGateStalled, eval_time: 3m, exp_alerts: []}
      - alertname: FivegateGateStalled
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, gate: policy}
            exp_annotations:
              summary: policy has work waiting, and commits nothing
              runbook: docs/guides/runbook.md#fivegategatestalled
      - {alertname: FivegateLagging, eval_time: 9m, exp_alerts: []}
      - alertname: FivegateLagging
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: warning, gate: evidence}
            exp_annotations:
              summary: Records wait 10m 0s for evidence
              runbook: docs/guides/runbook.md#fivegatelagging

  - name: a gate loses its only worker, and another loses one of two
    interval: 1m
    input_series:
      - {series: 'fivegate_lag_records{gate="policy", instance="a"}', values: 0x4 stale}
      - {series: 'fivegate_lag_records{gate="effect", instance="b"}', values: 0x4 stale}
      - {series: 'fivegate_lag_records{gate="effect", instance="c"}', values: 0x30}
      - {series: 'fivegate_lag_records{gate="journal", instance="d"}', values: 0x4 stale}
    alert_rule_test:
      - {alertname: FivegateGateUnmeasured, eval_time: 8m, exp_alerts: []}
      - alertname: FivegateGateUnmeasured
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: critical, gate: policy}
            exp_annotations:
              summary: No worker of policy is up and in reach of Kafka
              runbook: docs/guides/runbook.md#fivegategateunmeasured

  - name: a transaction that stays open, beside short ones
    interval: 1m
    input_series:
      - {series: 'fivegate_open_transaction_seconds{gate="structure"}', values: 0+60x10}
      - {series: 'fivegate_open_transaction_seconds{gate="policy"}', values: 15x10}
      - {series: 'fivegate_open_transaction_seconds{gate="journal"}', values: 0+60x10}
    alert_rule_test:
      - {alertname: FivegateOpenTransaction, eval_time: 3m, exp_alerts: []}
      - alertname: FivegateOpenTransaction
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, gate: structure}
            exp_annotations:
              summary: An open transaction holds up the input of structure
              runbook: docs/guides/runbook.md#fivegateopentransaction

  - name: a long outage and a short one
    interval: 1m
    input_series:
      - {series: 'fivegate_loop_waiting{loop="relay"}', values: 1x20}
      - {series: 'fivegate_loop_waiting{loop="policy"}', values: 1x5 0x15}
    alert_rule_test:
      - {alertname: FivegateWaiting, eval_time: 5m, exp_alerts: []}
      - alertname: FivegateWaiting
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, loop: relay}
            exp_annotations:
              summary: relay is waiting out an outage
              runbook: docs/guides/runbook.md#fivegatewaiting

  - name: a table that is down, and one that is only slow
    interval: 1m
    input_series:
      - {series: 'fivegate_table_waiting_seconds{gate="semantics",table="assets"}', values: 0+60x10}
      - {series: 'fivegate_table_waiting_seconds{gate="policy",table="roles"}', values: 4x10}
    alert_rule_test:
      - {alertname: FivegateWaitingForTable, eval_time: 3m, exp_alerts: []}
      - alertname: FivegateWaitingForTable
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, gate: semantics, table: assets}
            exp_annotations:
              summary: Records wait at semantics for the table assets
              runbook: docs/guides/runbook.md#fivegatewaitingfortable

  - name: many restarts and one
    interval: 1m
    input_series:
      - {series: 'fivegate_worker_restarts_total{worker="effect-0"}', values: 0+1x20}
      - {series: 'fivegate_worker_restarts_total{worker="policy-0"}', values: 0x5 1x15}
    alert_rule_test:
      - {alertname: FivegateWorkerRestarting, eval_time: 1m, exp_alerts: []}
      - alertname: FivegateWorkerRestarting
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, worker: effect-0}
            exp_annotations:
              summary: effect-0 keeps dying
              runbook: docs/guides/runbook.md#fivegateworkerrestarting

  - name: new releases that are bad, good and barely used, and an old one that was always poor
    interval: 1m
    input_series:
      - {series: 'fivegate_sliced_outcomes_total{slice="release", value="old", outcome="accepted"}', values: 0+980x260}
      - {series: 'fivegate_sliced_outcomes_total{slice="release", value="old", outcome="rejected_structure"}', values: 0+20x260}
      - {series: 'fivegate_sliced_outcomes_total{slice="release", value="poor", outcome="accepted"}', values: 0+5x260}
      - {series: 'fivegate_sliced_outcomes_total{slice="release", value="poor", outcome="rejected_structure"}', values: 0+5x260}
      - {series: 'fivegate_sliced_outcomes_total{slice="release", value="bad", outcome="accepted"}', values: _x220 0+60x40}
      - {series: 'fivegate_sliced_outcomes_total{slice="release", value="bad", outcome="rejected_evidence"}', values: _x220 0+40x40}
      - {series: 'fivegate_sliced_outcomes_total{slice="release", value="good", outcome="accepted"}', values: _x220 0+100x40}
      - {series: 'fivegate_sliced_outcomes_total{slice="release", value="rare", outcome="rejected_structure"}', values: _x220 0+1x40}
    alert_rule_test:
      - {alertname: FivegateRejectionsAfterRelease, eval_time: 219m, exp_alerts: []}
      - alertname: FivegateRejectionsAfterRelease
        eval_time: 240m
        exp_alerts:
          - exp_labels: {severity: critical, value: bad}
            exp_annotations:
              summary: "40% of the new release bad is rejected"
              runbook: docs/guides/runbook.md#fivegaterejectionsafterrelease

  - name: releases past the limit
    interval: 1m
    input_series:
      - {series: 'fivegate_sliced_outcomes_total{slice="release", value="(other)", outcome="accepted"}', values: 0x10 1+1x50}
      - {series: 'fivegate_sliced_outcomes_total{slice="release", value="old", outcome="accepted"}', values: 0+1x60}
    alert_rule_test:
      - {alertname: FivegateTooManyReleases, eval_time: 35m, exp_alerts: []}
      - alertname: FivegateTooManyReleases
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: warning, value: (other)}
            exp_annotations:
              summary: Producers name more releases than can be told apart
              runbook: docs/guides/runbook.md#fivegatetoomanyreleases

  - name: one disagreement among many samples
    interval: 1m
    input_series:
      - {series: 'fivegate_second_opinions_total{result="disagreed", contract="a", version="1.0.0"}', values: 0x5 1x5}
      - {series: 'fivegate_second_opinions_total{result="agreed", contract="b", version="1.0.0"}', values: 0+9x10}
    alert_rule_test:
      - {alertname: FivegateValidatorsDisagree, eval_time: 5m, exp_alerts: []}
      - alertname: FivegateValidatorsDisagree
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning, contract: a, version: 1.0.0}
            exp_annotations:
              summary: The two validators disagree under a@1.0.0
              runbook: docs/guides/runbook.md#fivegatevalidatorsdisagree

  - name: effects in doubt that two reconcilers report, and one that settles itself
    interval: 1m
    input_series:
      - {series: 'fivegate_indeterminate_effects{system="cmms", instance="a"}', values: 2x10}
      - {series: 'fivegate_indeterminate_effects{system="cmms", instance="b"}', values: 2x10}
      - {series: 'fivegate_indeterminate_effects{system="shop"}', values: 1x2 0x8}
    alert_rule_test:
      - {alertname: FivegateIndeterminateEffects, eval_time: 2m, exp_alerts: []}
      - alertname: FivegateIndeterminateEffects
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, system: cmms}
            exp_annotations:
              summary: "Effects in cmms that may or may not have happened: 2"
              runbook: docs/guides/runbook.md#fivegateindeterminateeffects

  - name: a system that is down, and one that is slow
    interval: 1m
    input_series:
      - {series: 'fivegate_oldest_effect_seconds{system="cmms"}', values: 0+60x30}
      - {series: 'fivegate_oldest_effect_seconds{system="shop"}', values: 60x30}
    alert_rule_test:
      - {alertname: FivegateEffectsDelayed, eval_time: 15m, exp_alerts: []}
      - alertname: FivegateEffectsDelayed
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: critical, system: cmms}
            exp_annotations:
              summary: A command has waited 25m 0s for cmms
              runbook: docs/guides/runbook.md#fivegateeffectsdelayed

  - name: a budget nearly spent, and one half spent
    interval: 1m
    input_series:
      - {series: 'fivegate_budget_used_ratio{budget="images", tenant="north"}', values: 0.5x5 0.95x10}
      - {series: 'fivegate_budget_used_ratio{budget="images", tenant="south"}', values: 0.5x15}
    alert_rule_test:
      - {alertname: FivegateBudgetNearlySpent, eval_time: 5m, exp_alerts: []}
      - alertname: FivegateBudgetNearlySpent
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, budget: images, tenant: north}
            exp_annotations:
              summary: "north has used 95% of images"
              runbook: docs/guides/runbook.md#fivegatebudgetnearlyspent

  - name: a review turns a day old
    interval: 1m
    input_series:
      - {series: 'fivegate_oldest_review_seconds', values: 86100+60x10}
    alert_rule_test:
      - {alertname: FivegateReviewsWaiting, eval_time: 4m, exp_alerts: []}
      - alertname: FivegateReviewsWaiting
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: A request has waited more than a day for a reviewer
              runbook: docs/guides/runbook.md#fivegatereviewswaiting
