import re
import subprocess
from dataclasses import fields

from typer.main import get_command

from fivegate.cli.main import app
from fivegate.schemas.records.outcome import Outcome

from support import ROOT
from support.deployment import FIVEGATE

README = (ROOT / "README.md").read_text()


def test_the_contract_of_ten_lines_gives_the_output_that_is_shown(tmp_path):
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", README, re.DOTALL))
    assert len(blocks["yaml"].splitlines()) <= 10
    (tmp_path / "contracts/ticket/1.0.0").mkdir(parents=True)
    (tmp_path / "contracts/ticket/1.0.0/contract.yaml").write_text(blocks["yaml"])
    (tmp_path / "tickets.jsonl").write_text(blocks["json"])
    command, shown = blocks["console"].split("\n", 1)
    done = subprocess.run([FIVEGATE, *command.split()[2:]], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == shown


def test_the_docs_list_every_command_and_every_field_of_an_outcome():
    commands = (ROOT / "docs/reference/settings.md").read_text()
    assert [name for name in get_command(app).commands if f"`fivegate {name}" not in commands] == []
    formats = (ROOT / "docs/reference/records.md").read_text().partition("## Outcome")[2]
    assert [field.name for field in fields(Outcome) if f"`{field.name}`" not in formats] == []
