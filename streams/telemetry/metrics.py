"""Every metric that a worker has. One with no series is not shown."""

from functools import partial

from prometheus_client import CollectorRegistry, ProcessCollector

from fivegate.streams.telemetry.instruments import Counts, Durations, Readings, Slices

_CONTRACT = ("contract", "version")


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        counter, gauge = partial(Counts, registry), partial(Readings, registry)
        histogram = partial(Durations, registry)

        self.outcomes = counter(
            "fivegate_outcomes", "Committed outcomes, by first reason.", "outcome", "reason", *_CONTRACT
        )
        self.slices = Slices(registry, "fivegate_sliced_outcomes", "Outcomes, by one label at a time.")
        self.end_to_end = histogram("fivegate_end_to_end_seconds", "From arrival to outcome.", "outcome")

        self.in_gate = histogram("fivegate_gate_seconds", "From a gate's input to its commit.", "gate")
        self.batches = histogram("fivegate_batch_seconds", "Judging and committing one batch.", "gate")
        self.aborts = counter("fivegate_aborts", "Transactions that failed to commit.", "gate")
        self.rebalances = counter("fivegate_rebalances", "Assignments of partitions.", "gate")
        self.restore = gauge("fivegate_restore_remaining_keys", "Offsets of keys still to be read.")
        self.waiting = gauge("fivegate_loop_waiting", "Whether a loop is waiting out an outage.", "loop")
        self.silent = gauge("fivegate_loop_silent_seconds", "Time since a loop last went round.", "loop")

        self.lag = gauge("fivegate_lag_records", "Records that the gate's whole group has to read.", "gate")
        self.oldest = gauge("fivegate_oldest_waiting_seconds", "Age of the oldest of them.", "gate")
        self.set_aside = gauge(
            "fivegate_table_waiting_records", "Records set aside until a table answers.", "gate", "table"
        )
        self.oldest_set_aside = gauge(
            "fivegate_table_waiting_seconds", "Time that the oldest of them has waited.", "gate", "table"
        )
        self.open_transaction = gauge(
            "fivegate_open_transaction_seconds", "Time that one transaction has held up the input.", "gate"
        )

        self.terminal_states = counter(
            "fivegate_terminal_states", "How responses ended, as their provider said.", "state", *_CONTRACT
        )
        self.payloads = counter(
            "fivegate_payloads", "Complete responses, by how they fit the schema.", "result", *_CONTRACT
        )
        self.repairs = counter("fivegate_repairs", "Repairs tried.", "result", "repair", *_CONTRACT)
        self.mismatches = counter(
            "fivegate_version_mismatches", "Submissions for a version not in use.", "kind", "contract"
        )
        self.second_opinions = counter(
            "fivegate_second_opinions", "Sampled payloads, by a second validator.", "result", *_CONTRACT
        )
        self.defects = gauge("fivegate_escaped_defects", "Accepted, and reported as wrong.", *_CONTRACT)

        self.calls = counter("fivegate_calls", "Calls to systems of record.", "system", "call", "answer")
        self.call_seconds = histogram("fivegate_call_seconds", "Time of those calls.", "system", "call")
        self.confirmations = counter("fivegate_confirmations", "Confirmed effects.", "system", "basis")
        self.stages = histogram(
            "fivegate_effect_stage_seconds", "Time to reach a stage from the one before.", "system", "stage"
        )
        self.open_effects = gauge("fivegate_open_effects", "Effects being worked on.", "system")
        self.oldest_effect = gauge("fivegate_oldest_effect_seconds", "Age of the oldest of them.", "system")
        self.indeterminate = gauge(
            "fivegate_indeterminate_effects", "Effects that wait for an operator.", "system"
        )
        self.outbox = gauge("fivegate_outbox_records", "Records that the relay has yet to publish.")
        self.reviews = gauge("fivegate_open_reviews", "Requests that wait for a reviewer.")
        self.oldest_review = gauge(
            "fivegate_oldest_review_seconds", "Age of the oldest of them, abstentions aside."
        )
        self.budgets = gauge(
            "fivegate_budget_used_ratio", "Spent and reserved, over the limit.", "budget", "tenant"
        )

        self.requests = counter("fivegate_api_requests", "Requests that were answered.", "route", "status")
        self.request_times = histogram("fivegate_api_seconds", "Their time, with any wait.", "route")
        self.open_requests = gauge("fivegate_api_open_requests", "Requests being served, or waiting.")
