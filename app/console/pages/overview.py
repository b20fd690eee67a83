"""The funnel, outcomes over time, what fails most, and lag."""

from collections import Counter
from datetime import datetime
from functools import partial

from fastapi import APIRouter, Request, Response

from fivegate.console.access import TheVisitor
from fivegate.console.backend import TheBackend
from fivegate.console.rendering import link, page, tone
from fivegate.reconcile.journal.journal import FILTERS
from fivegate.reconcile.journal.overview import PERIODS, Period, Rank, overview
from fivegate.schemas.records.outcome import OUTCOMES
from fivegate.schemas.values import JsonObject, format_time

pages = APIRouter()

_STACK = {"good": "Accepted", "wait": "For a person", "bad": "Rejected", "plain": "Duplicate or expired"}
_TIME_FORMATS = {"1h": "%H:%M", "24h": "%H:%M", "7d": "%d %b", "30d": "%d %b"}


@pages.get("/")
def show(
    request: Request,
    backend: TheBackend,
    visitor: TheVisitor,
    period: Period = "24h",
    rank: Rank = "rejected",
) -> Response:
    filters = {name: value for name in FILTERS if (value := request.query_params.get(name))}
    report = overview(backend.journal, backend.ledger, visitor.tenants(), period, filters, rank)
    starts = [step["start"] for step in report["series"]]
    bars = [
        {
            "label": step["start"].strftime(_TIME_FORMATS[period]),
            "times": (step["start"], end),
            "parts": _by_tone(step["outcomes"]),
        }
        for step, end in zip(report["series"], [*starts[1:], report["until"]], strict=True)
    ]
    return page(
        request,
        "overview",
        report=report,
        period=period,
        periods=PERIODS,
        filters=filters,
        rank=rank,
        counted=partial(_counted, filters),
        by_tone={name: [each for each in OUTCOMES if tone(each) == name] for name in _STACK},
        stopping=[each for each in OUTCOMES if each != "accepted"],
        stack=_STACK,
        totals=_by_tone(report["outcomes"]),
        bars=bars,
        top=_round_up(max(_total(step) for step in report["series"])),
        lags=backend.lags(),
    )


def _counted(
    filters: dict[str, str], times: tuple[datetime, datetime], path: str = "/trace", **more: object
) -> str:
    """The address of what a count counts. A label that is None or "" is one that those records lack."""
    without = [name for name in FILTERS if name in more and not more[name]]
    since, until = map(format_time, times)
    return link(path, **filters | more, without=without, since=since, until=until)


def _by_tone(outcomes: dict[str, int]) -> dict[str, int]:
    totals = Counter[str]()
    for name, count in outcomes.items():
        totals[tone(name)] += count
    return {name: totals[name] for name in _STACK}


def _total(step: JsonObject) -> int:
    return int(sum(step["outcomes"].values()))


def _round_up(most: int) -> int:
    """The top of the axis: round, and even, since its middle is labelled too."""
    unit = 10 ** (len(str(most)) - 1)
    return next(int(step * unit) for step in (2, 4, 6, 8, 10) if step * unit >= most)
