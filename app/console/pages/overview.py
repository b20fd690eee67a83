"""The funnel, outcomes over time, top reasons and lag."""

from collections import Counter

from fastapi import APIRouter, Request, Response

from fivegate.console.access import TheVisitor
from fivegate.console.backend import TheBackend
from fivegate.console.rendering import page, tone
from fivegate.reconcile.journal.overview import FILTERS, PERIODS, Period, overview
from fivegate.schemas.values import JsonObject

pages = APIRouter()

_STACK = {"good": "Accepted", "wait": "For a person", "bad": "Rejected", "plain": "Duplicate or expired"}
_TIME_FORMATS = {"1h": "%H:%M", "24h": "%H:%M", "7d": "%d %b", "30d": "%d %b"}


@pages.get("/")
def show(request: Request, backend: TheBackend, visitor: TheVisitor, period: Period = "24h") -> Response:
    filters = {name: value for name in FILTERS if (value := request.query_params.get(name))}
    report = overview(backend.journal, backend.ledger, visitor.tenants(), period, filters)
    bars = [
        {"label": step["start"].strftime(_TIME_FORMATS[period]), "parts": _by_tone(step["outcomes"])}
        for step in report["series"]
    ]
    return page(
        request,
        "overview",
        report=report,
        period=period,
        periods=PERIODS,
        filters=filters,
        stack=_STACK,
        totals=_by_tone(report["outcomes"]),
        bars=bars,
        top=_round_up(max(_total(step) for step in report["series"])),
        lags=backend.lags(),
    )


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
