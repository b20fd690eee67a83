import pytest

from fivegate import Project, SetupError

from support.projects import STRING, closed, codes, judge, load_project, write_files

CONTRACT = "contracts/ticket/1.0.0/contract.yaml"
SCHEMA = "contracts/ticket/1.0.0/schema.json"
POLICY = "policies/desk.yaml"
SETTINGS = "fivegate.yaml"
FILES = {
    CONTRACT: """\
id: ticket
version: 1.0.0
owner: support
structure:
  schema: schema.json
lookups:
  queue: {table: queues, key: value.queue}
rules:
  closed:
    require: queue.open
    when: value.level == "high"
    message: "{queue.id} is closed"
policy: desk
""",
    SCHEMA: """\
{"type": "object", "additionalProperties": false, "title": "\\ud83d\\ude00",
 "properties": {
  "queue": {"type": "string"},
  "level": {"enum": ["low", "high"]}}}
""",
    POLICY: "revision: 1\nallow:\n  named:\n    when: command.queue != ''\n",
    SETTINGS: """\
tables:
  queues:
    csv: queues.csv
    key: id
    columns: {id: string, open: boolean}
""",
    "queues.csv": "tenant,id,open\nnorth,a,false\n",
}


@pytest.mark.parametrize(
    ("file", "old", "new", "line", "complaint"),
    [
        (CONTRACT, "owner:", "ownr:", 3, "did you mean 'owner'"),
        (CONTRACT, "owner: support", "owner: a: b", 3, "not valid YAML"),
        (CONTRACT, "version: 1.0.0", "version: 1.0", 2, "such as 1.0.0"),
        (CONTRACT, "version: 1.0.0", "version: 1.0.1", 2, "in the folder 1.0.0"),
        (CONTRACT, "schema.json", "other.json", 5, "there is no file"),
        (CONTRACT, "table: queues", "table: queus", 7, "did you mean 'queues'"),
        (CONTRACT, "key: value.queue", "key: [actor, tenant]", 7, "one expression for each"),
        (CONTRACT, "queue.open", "queue.opened", 10, "did you mean 'open'"),
        (CONTRACT, "queue.open", "queue.open &&", 10, "Syntax error"),
        (CONTRACT, "queue.open", "1 + 1", 10, "true or false"),
        (CONTRACT, "require:", "requires:", 10, "did you mean 'require'"),
        (CONTRACT, "value.level", "value.levl", 11, "did you mean 'level'"),
        (CONTRACT, "value.level", "valu.level", 11, "did you mean 'value'"),
        (CONTRACT, '"high"', '"hihg"', 11, "is never 'hihg'"),
        (CONTRACT, 'value.level == "high"', '""', 11, "is empty"),
        (CONTRACT, "queue.id", "queue.name", 12, "no field 'name'"),
        (CONTRACT, "policy: desk", "policy: dsk", 13, "did you mean 'desk'"),
        (CONTRACT, "policy: desk", "policy: desk\nclaims:\n  queue: {as: money}", 15, "must be 'text'"),
        (CONTRACT, "policy: desk", "policy: desk\nclaims:\n  queue: {optinal: true}", 15, "mean 'optional'"),
        (CONTRACT, "policy: desk", "policy: desk\nwaive: [tenant]", 14, "declared shared"),
        (CONTRACT, "policy: desk", "policy: desk\neffect:\n  command: {at: now}", 15, "cannot use 'now'"),
        (SCHEMA, '"string"}', '"string",}', 3, "not valid JSON"),
        (SCHEMA, '"string"', '"text"', 3, "is not one of"),
        (SCHEMA, '"string"', '"object"', 3, "additionalProperties"),
        (SCHEMA, '"string"', '"array"', 3, 'under "items"'),
        (SCHEMA, '"string"', '"string", "pattern": "("', 3, "ECMA-262"),
        (SCHEMA, '"string"', '"number", "maximum": 1e999', 3, "not valid JSON"),
        (SCHEMA, '"level"', '"queue"', 4, "duplicate key"),
        (POLICY, "allow:", "alow:", 2, "did you mean 'allow'"),
        (POLICY, "command.queue", "command.que", 4, "for ticket@1.0.0"),
        (POLICY, "command.queue", "payload.queue", 4, "'payload' is not known"),
        (SETTINGS, "key:", "keys:", 4, "did you mean 'key'"),
        (SETTINGS, "boolean", "bool", 5, "'boolean'"),
        (SETTINGS, "queues.csv", "${FIVEGATE_UNSET}", 3, "FIVEGATE_UNSET is not set"),
    ],
)
def test_a_mistake_has_its_file_and_line(tmp_path, file, old, new, line, complaint):
    write_files(tmp_path, {**FILES, file: FILES[file].replace(old, new)})
    with pytest.raises(SetupError) as raised:
        Project.load(tmp_path)
    assert str(raised.value).startswith(f"{tmp_path / file}:{line}: ")
    assert complaint in str(raised.value)


def test_files_saved_on_windows_load(tmp_path):
    write_files(tmp_path, {name: "\ufeff" + text.replace("\n", "\r\n") for name, text in FILES.items()})
    assert judge(Project.load(tmp_path), {"queue": "a", "level": "high"}).reasons[0].message == "a is closed"


@pytest.mark.parametrize("file", [CONTRACT, SCHEMA, POLICY, SETTINGS])
def test_another_encoding_is_named_as_the_cause(tmp_path, file):
    write_files(tmp_path, {**FILES, file: FILES[file].encode("utf-16")})
    with pytest.raises(SetupError, match="save the file as UTF-8"):
        Project.load(tmp_path)


@pytest.mark.parametrize(
    ("files", "complaint"),
    [
        ({"contracts/ticket/contract.yaml": ""}, "belongs in"),
        ({"contracts/ticket/2.0.0/schema.json": "{}"}, "must hold one contract.yaml"),
        ({CONTRACT: ""}, "must be a mapping"),
        ({"fivegate.yml": ""}, "keep one"),
        ({"policies/copy.yaml": "name: desk\nrevision: 1"}, "same name and revision"),
        ({"policies/allow-everyone.yaml": "revision: 2"}, "built in"),
    ],
)
def test_no_file_is_ignored_in_silence(tmp_path, files, complaint):
    with pytest.raises(SetupError, match=complaint):
        Project.load(write_files(tmp_path, FILES | files))


def test_variables_are_filled_in_as_text(tmp_path, monkeypatch):
    monkeypatch.setenv("SECRET", "a: #b")
    monkeypatch.setenv("EMPTY", "")
    text = "kafka:\n  prefix: ${EMPTY:-test.}\n  client:\n    sasl.password: ${SECRET}\n"
    kafka = load_project(tmp_path, files={SETTINGS: text}).settings.kafka
    assert (kafka.prefix, kafka.client) == ("test.", {"sasl.password": "a: #b"})


def test_a_bound_past_64_bits_loads(tmp_path):
    project = load_project(tmp_path, closed(title=STRING, count={"type": "integer", "maximum": 10**30}))
    assert codes(judge(project, {"count": 5})) == []
