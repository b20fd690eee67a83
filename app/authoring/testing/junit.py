"""Results as JUnit XML, which CI systems read."""

import re
from collections.abc import Mapping
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from fivegate.authoring.testing.suite import CaseResult

# XML has no way to hold these, even escaped.
_NOT_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def junit_xml(results: Mapping[str, list[CaseResult]]) -> bytes:
    """A suite for each contract. One with no cases shows as skipped."""
    root = Element("testsuites")
    for contract, own in results.items():
        failures = sum(result.failure is not None for result in own)
        counts = {"tests": len(own) or 1, "failures": failures, "errors": 0, "skipped": int(not own)}
        suite = SubElement(
            root, "testsuite", {key: str(count) for key, count in counts.items()}, name=contract
        )
        if not own:
            SubElement(SubElement(suite, "testcase", classname=contract, name="cases.jsonl"), "skipped")
        for result in own:
            case = SubElement(
                suite, "testcase", classname=f"{contract}.{result.kind}", name=_text(result.name)
            )
            if result.failure is not None:
                SubElement(case, "failure", message=_text(result.failure))
    indent(root)
    return bytes(tostring(root, encoding="utf-8", xml_declaration=True))


def _text(text: str) -> str:
    return _NOT_XML.sub(lambda match: ascii(match[0])[1:-1], text)
