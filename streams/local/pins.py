"""The exact jars that make up the broker."""

import hashlib
from pathlib import Path
from typing import NamedTuple

_PINS = Path(__file__).with_name("pins.txt")


class Pin(NamedTuple):
    group: str
    artifact: str
    version: str
    size: int
    sha256: str

    @property
    def file_name(self) -> str:
        return f"{self.artifact}-{self.version}.jar"

    @property
    def repository_path(self) -> str:
        return "/".join([*self.group.split("."), self.artifact, self.version, self.file_name])

    def matches(self, content: bytes) -> bool:
        return hashlib.sha256(content).hexdigest() == self.sha256


def read_pins() -> list[Pin]:
    pins = []
    for line in _PINS.read_text().splitlines():
        if line and not line.startswith("#"):
            coordinates, size, sha256 = line.split()
            group, artifact, version = coordinates.split(":")
            pins.append(Pin(group, artifact, version, int(size), sha256))
    return pins
