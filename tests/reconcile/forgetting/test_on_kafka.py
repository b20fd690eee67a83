"""One person's records in every place at once, on the real broker."""

import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

from fivegate import upload
from fivegate.schemas.records.record import GATES

from support import sales_cards
from support.console import both_examples
from support.desk import shutdown
from support.forgetting import MARKER, in_files, in_tables, marked
from support.images import picture
from support.waits import eventually

LATER = "AFTERWARDS"


def copy_database(source, target):
    with closing(sqlite3.connect(source)) as old, closing(sqlite3.connect(target)) as new:
        old.backup(new)


def test_it_stays_erased_through_lag_a_rebuild_and_a_restore(kafka, tmp_path, cmms):
    with closing(both_examples(tmp_path / "project", kafka.address, cmms)) as deployment:
        root, command = deployment.root, deployment.command
        deployment.configure(console={"port": 0})
        ledger, url = root / "ledger.db", deployment.environment["FIVEGATE_DATABASE"]

        def places(marker=MARKER):
            tables = in_tables(marker, url) | in_tables(marker, f"{url}.journal")
            return tables | in_files(marker, root, "ledger.db*", ".fivegate/**/*")

        def objects():
            return {path for path in (root / ".fivegate/objects").rglob("*") if path.is_file()}

        def outcome(intent, name, contract=""):
            wanted = ((o["intent"], o["outcome"]) == (intent, name) and o for o in deployment.poll())
            return next((o for o in wanted if o and o["contract"].startswith(contract)), None)

        *_, reconciler, console = deployment.start(*GATES, "reconcile", "console")
        command("budget", "set", "images", 1_000_000, "--tenant", "north")
        (early,) = deployment.judged([marked("early")])
        copy_database(ledger, tmp_path / "backup.db")

        ((card, _),) = sales_cards.cases.generate(1, 1, datetime.now(UTC), root)
        logos = objects()
        image = upload(picture(), tenant="north", project=root)
        card["context"] |= {
            "direction": MARKER,
            "upload": {"reference": image.reference, "digest": image.digest},
        }
        done, asked = marked("done"), marked("asked", shutdown)
        *_, wanted = deployment.judged([done, asked, marked("broken", format="none"), card])
        request = wanted["trail"][-1]["request"]["id"]
        eventually(lambda: request in command("review", "list", "--json").stdout)
        command("review", "approve", request, "--as", "manager-1", "--reason", MARKER)
        eventually(lambda: outcome(card["intent"], "review", "card-attachment"))
        eventually(lambda: "label.json" in places() and "journal_outcomes.value" in places())
        command("defect", "report", "early", "--as", "sre-1", "--reason", MARKER)

        # The journal falls behind, and one effect stays open.
        deployment.stop(console)
        deployment.judged([marked("unread")])
        cmms.fault = lambda _: 429
        deployment.send([marked("open", marker="STILLOPEN")])
        eventually(lambda: "open" in command("effects", "--open").stdout.split())

        before = places()
        preview = command("erase", "--person", "tech-1").stdout
        assert "Nothing was erased" in preview
        assert "left alone" in preview
        assert places() == before
        signed = "--yes", "--as", "dpo-1", "--reason", "ticket 7", "--json"
        report = json.loads(command("erase", "--person", "tech-1", *signed).stdout)
        assert [each["intent"] for each in report["open_effects"]] == ["open"]
        gone_in = datetime.fromisoformat(report["kafka"]["gone_by"]) - datetime.now(UTC)
        assert timedelta(days=7) < gone_in <= timedelta(days=14)
        report = json.loads(command("erase", "--intent", card["intent"], "--tenant", "north", *signed).stdout)
        assert (report["images"], report["images_in_use"]) == (2, 0)
        assert places() == set()
        assert objects() == logos
        assert "intents.record" in places("STILLOPEN")
        assert not any(b"tech-1" in each.value() for each in deployment.records("erasures"))

        cmms.fault = lambda _: None
        console = deployment.worker("console")
        (later,) = deployment.judged([marked("later", marker=LATER)])
        eventually(
            lambda: outcome("open", "accepted") and not places("STILLOPEN"), "the open effect's erasure"
        )
        eventually(lambda: {"intents.record", "journal_submissions.value"} <= places(LATER))
        assert places() == set()
        trace = command("trace", "early").stdout
        assert "by dpo-1, for its person: ticket 7" in trace
        assert early["receipt"]["id"] in trace

        deployment.stop(reconciler, console)
        for path in root.glob("ledger.db.journal*"):
            path.unlink()
        copy_database(tmp_path / "backup.db", ledger)
        command("journal", "rebuild")
        assert in_tables(MARKER, f"{url}.journal") == set()
        assert "intents.record" in places()
        command("effects", "recover", "--as", "sre-1")
        assert places() == places("STILLOPEN") == set()
        assert {"intents.record", "journal_submissions.value"} <= places(LATER)
        assert "None waiting" in command("review", "list").stdout
        assert "its content has been erased" in command("replay", "--yes").stdout

        reconciler = deployment.worker("reconcile")
        findings = deployment.audit()
        assert (findings.violations, findings.counts["erased"]) == ([], 5)
        assert findings.counts["keys_asked"] > 0
        assert deployment.judged([done | {"id": "again"}])[0]["outcome"] == "duplicate"
        assert cmms.counts[later["action_key"]] == max(cmms.counts.values()) == 1

        # Retention takes the rest, and a recovery does not undo that either.
        deployment.stop(reconciler)
        deployment.configure(retention="1s")
        reconciler = deployment.worker("reconcile")
        eventually(lambda: not in_tables(LATER, url), "retention")
        deployment.stop(reconciler)
        copy_database(tmp_path / "backup.db", ledger)
        command("effects", "recover", "--as", "sre-1")
        assert "past retention" in command("effects", "show", later["receipt"]["id"]).stdout
        assert in_tables(LATER, url) == set()
        assert "held up" not in deployment.log
        assert "Internal error" not in deployment.log
