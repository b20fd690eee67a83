"""A contract as it is published, where no later default can change what it means.

A claim is published with its `value_in_source`. One that lacks it dates from 0.1.0, whose default was false.
"""

from fivegate.schemas.values import Json, digest_json


def to_publish(written: Json) -> Json:
    return _spelt_out(written, checked=True)


def as_published(stored: Json) -> Json:
    return _spelt_out(stored, checked=False)


def conflict(stored: Json, document: Json) -> str | None:
    """Why a document cannot stand for the one that is published under its name. A new number mends it."""
    published = as_published(stored)
    if digest_json(published) == digest_json(document):
        return None
    if digest_json(to_publish(stored)) != digest_json(_rechecked(document, stored)):
        return "is already published with other content, and what is published never changes;"
    names = [name for name, claim in published["claims"].items() if claim != document["claims"][name]]
    return (
        f"was published when a claim's value was not checked by default, and now these would be: "
        f"{', '.join(names)}. Give each 'value_in_source: false', which keeps this version as it is; "
        "or, to have them checked,"
    )


def _rechecked(document: Json, stored: Json) -> Json:
    """The document, if none of the stored one's unchecked claims had been given the first remedy yet."""
    if not (_has_claims(document) and _has_claims(stored)):
        return document
    unsaid = {name for name, claim in stored["claims"].items() if _is_unsaid(claim)}
    claims = {
        name: it | {"value_in_source": True} if name in unsaid else it
        for name, it in document["claims"].items()
    }
    return document | {"claims": claims}


def _spelt_out(document: Json, *, checked: bool) -> Json:
    if not _has_claims(document):
        return document
    claims = {
        name: (claim or {}) | {"value_in_source": checked} if _is_unsaid(claim) else claim
        for name, claim in document["claims"].items()
    }
    return document | {"claims": claims}


def _has_claims(document: Json) -> bool:
    return isinstance(document, dict) and isinstance(document.get("claims"), dict)


def _is_unsaid(claim: Json) -> bool:
    """An amount is always checked."""
    return claim is None or (isinstance(claim, dict) and not claim.keys() & {"value_in_source", "amount"})
