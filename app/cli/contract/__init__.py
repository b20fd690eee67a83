"""`fivegate contract`: a file for each command. Each imports its work late, for a quick start."""

import typer

from fivegate.cli.contract import backtest, compile, diff, lint, new, probe, show, test

app = typer.Typer(name="contract", no_args_is_help=True, help="Write, test, compile and compare contracts.")
for command in (
    new.new,
    lint.lint,
    test.run_tests,
    compile.compile,
    probe.probe,
    diff.diff,
    backtest.backtest,
    show.show,
):
    app.command(command.__module__.rpartition(".")[2])(command)
