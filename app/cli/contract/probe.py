"""`fivegate contract probe`."""

from statistics import median
from typing import TYPE_CHECKING, Annotated

import typer

from fivegate.cli.contract.layout import show_columns, show_line
from fivegate.cli.options import JsonOption, ProjectOption, project_root
from fivegate.cli.terminal import err, show_json
from fivegate.project import Project
from fivegate.schemas.errors import SetupError
from fivegate.schemas.mistakes import suggestion

if TYPE_CHECKING:
    from fivegate.authoring.probe import Score

NameArgument = Annotated[str, typer.Argument(metavar="CONTRACT", help="ID or ID@VERSION.")]
EndpointOption = Annotated[
    list[str] | None, typer.Option("--endpoint", metavar="NAME", help="Only this endpoint. Default: all.")
]
RepeatOption = Annotated[int, typer.Option(min=1, max=1000, metavar="N", help="Send each prompt N times.")]

_HEADINGS = ("endpoint", "well formed", "accepted", "first", "median", "stopped for")
_EXAMPLE = "endpoints: {mine: {provider: openai, url: …, model: …, key_variable: OPENAI_API_KEY}}"


def probe(
    context: typer.Context,
    name: NameArgument,
    only: EndpointOption = None,
    repeat: RepeatOption = 1,
    as_json: JsonOption = False,
    project: ProjectOption = None,
) -> None:
    """Send the compiled schema and sample prompts to your endpoints, and compare pass rates.

    These are real requests, which providers bill. Exits with 1 if an endpoint failed.
    """
    from fivegate.authoring.endpoints import ENDPOINTS_FILE, Endpoints
    from fivegate.authoring.folders import find_folders, read_model
    from fivegate.authoring.probe import Probe

    root = project_root(context, project)
    [folder] = find_folders(root, [name])
    if not (root / ENDPOINTS_FILE).exists():
        raise SetupError(f"{root / ENDPOINTS_FILE} must say where to send the prompts, as in `{_EXAMPLE}`")
    endpoints = read_model(root / ENDPOINTS_FILE, Endpoints).endpoints
    for each in only or ():
        if each not in endpoints:
            raise SetupError(f"{ENDPOINTS_FILE} has no endpoint '{each}'{suggestion(each, endpoints)}")
    scores = []
    with Project.load(root).for_any_tenant() as gates:
        prober = Probe(gates, folder)
        for each in only or endpoints:
            with err.status(f"Asking {each}"):
                scores.append(prober.run(each, endpoints[each], repeat))
    if as_json:
        show_json(scores)
    else:
        show_line((folder.name, "bold"))
        show_columns([[(heading, "dim") for heading in _HEADINGS], *map(_row, scores)])
    raise typer.Exit(1 if any(score.error for score in scores) else 0)


def _row(score: "Score") -> list[str | tuple[str, str]]:
    times = [
        f"{pick(score.seconds):.1f} s" if score.seconds else "-" for pick in (lambda all: all[0], median)
    ]
    reasons = ", ".join(f"{code} ({count})" for code, count in score.reasons.most_common(3))
    rates = _rate(score.well_formed, score.answered), _rate(score.accepted, score.judged)
    return [score.endpoint, *rates, *times, (score.error, "red") if score.error else reasons]


def _rate(passed: int, of: int) -> str:
    return f"{passed} of {of} ({passed / of:.0%})" if of else "-"
