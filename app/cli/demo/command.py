"""The demo from start to finish."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated

import typer
from rich.live import Live
from rich.text import Text

from fivegate.cli.connect import deploy, local_broker
from fivegate.cli.demo import feed, funnel
from fivegate.cli.demo.example import Example, example
from fivegate.cli.demo.offer import offer_console
from fivegate.cli.terminal import out
from fivegate.runtime.roles import API, CONSOLE, RECONCILE, default_roles, migrate
from fivegate.runtime.supervisor import Supervisor
from fivegate.schemas.errors import SetupError, Unavailable
from fivegate.schemas.records.outcome import OUTCOMES
from fivegate.schemas.records.record import GATES
from fivegate.store import files
from fivegate.streams.admin.feeds import feeds
from fivegate.streams.encodings.wire import decode_release
from fivegate.streams.kafka.cluster import INPUT, Cluster
from fivegate.streams.kafka.reader import Reader, partition_of

# Slow enough to watch.
_SENDING_SECONDS = 4
_PATIENCE_SECONDS = 120


def demo(name: Annotated[str, typer.Argument(help="The example to run.")] = "maintenance") -> None:
    """Run an example through the five gates, on a real broker of its own."""
    with example(name) as project:
        root, settings = project.root, files.read_settings(project.root)
        definitions = files.read_definitions(root, settings)
        for contract in definitions.contracts:
            out.print(Text.assemble((contract.terms.name, "bold"), f"\n{contract.terms.description}\n"))
        roles = [role for role in default_roles(settings, definitions) if role not in (CONSOLE, API)]
        out.print("Starting Apache Kafka …")
        with local_broker(root) as broker:
            cluster = Cluster(broker.address, settings)
            feed.create_inputs(cluster)
            deploy(cluster, definitions)
            if RECONCILE in roles:
                migrate(root, settings)
            project.prepare()
            if project.is_conversation:
                with Supervisor(roles, root, broker.address, "error") as supervisor:
                    _converse(project, supervisor)
                    offer_console(project, cluster, supervisor, has_reconciler=RECONCILE in roles)
                return
            submissions = project.submissions()
            what = "".join(f"bare responses from {topic}" for topic in settings.inputs) or "submissions"
            out.print(
                f"Sending {len(submissions)} {what} through five consumer groups, at {broker.address}\n"
            )
            with Supervisor(roles, root, broker.address, "error") as supervisor:
                seen = _watch(cluster, supervisor, project, definitions, submissions)
                _sum_up(seen, len(submissions))
                offer_console(project, cluster, supervisor, has_reconciler=RECONCILE in roles)


def _converse(project: Example, supervisor: Supervisor) -> None:
    out.line()
    with project.converse() as conversation:
        try:
            while conversation.poll() is None:
                supervisor.tend()
                time.sleep(0.1)
        finally:
            conversation.kill()
    if conversation.returncode:
        raise SetupError(
            "the conversation did not go as it should, which is a fault in fivegate; please report it"
        )


def _sum_up(seen: funnel.Funnel, sent: int) -> None:
    out.print(funnel.explanations(seen), funnel.receipts(seen), sep="")
    later = seen.total - sent
    those = "the one" if later == 1 else f"each of the {later}"
    also = f", and {those} that followed an approval or an effect," if later else ""
    out.print(f"Each of the {sent} submissions{also} has exactly one outcome.")


def _watch(
    cluster: Cluster,
    supervisor: Supervisor,
    project: Example,
    definitions: files.Definitions,
    submissions: list[bytes],
) -> funnel.Funnel:
    # It loads the ledger, which other commands should not wait for.
    from fivegate.cli.demo.reviewer import Reviewer

    reviewer = Reviewer(project.root, cluster.settings, definitions.catalog(), project.script)
    chained = {contract.terms.name for contract in definitions.contracts if contract.terms.effect.then}
    seen, requests = funnel.Funnel(len(submissions)), set[str]()
    gates = {cluster.name(topic): gate for gate, topic in INPUT.items()}
    gates |= {each.topic: GATES[0] for each in feeds(cluster)}
    starts = dict.fromkeys(cluster.partitions_named([*gates, *map(cluster.name, OUTCOMES)]), 0)
    deadline = time.monotonic() + _PATIENCE_SECONDS
    with (
        Reader(cluster) as reader,
        ThreadPoolExecutor(1) as pool,
        Live(seen, console=out, refresh_per_second=12),
    ):
        sending = pool.submit(feed.send, cluster, _paced(submissions))
        for message in reader.follow(starts):
            supervisor.tend()
            if message is None:
                seen.total += 0 if reviewer.has_seen(requests) else reviewer.work()
            elif gate := gates.get(partition_of(message).topic):
                seen.reached[gate] += not decode_release(message.value() or b"")
            else:
                seen.outcomes.append(outcome := cluster.outcomes.read(message))
                seen.total += outcome["outcome"] == "accepted" and outcome["contract"] in chained
                if outcome["outcome"] == "review":
                    requests.add(outcome["trail"][-1]["request"]["id"])
            if seen.is_complete() and reviewer.has_seen(requests):
                break
            if time.monotonic() > deadline:
                raise Unavailable(f"only {len(seen.outcomes)} of {seen.total} submissions got an outcome")
        sending.result()
    out.line()
    if len({tuple(outcome["origin"].values()) for outcome in seen.outcomes}) != len(seen.outcomes):
        raise SetupError("a submission got two outcomes, which is a fault in fivegate; please report it")
    return seen


def _paced(submissions: list[bytes]) -> Iterator[tuple[int, bytes]]:
    for number, submission in enumerate(submissions, 1):
        time.sleep(_SENDING_SECONDS / len(submissions) if out.is_terminal else 0)
        yield number, submission
