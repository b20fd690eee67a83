"""One record, produced by hand: Python's client cannot write a header whose name is not UTF-8."""

import socket
import struct


def produce_with_header(address, topic, key, value, name):
    """To partition 0 of a single broker, as a Produce request of version 3."""
    record = b"\0\0\0" + _sized(key) + _sized(value) + _varint(1) + _sized(name) + _sized(b"value")
    checked = struct.pack(">hiqqqhii", 0, 0, 1, 1, -1, -1, -1, 1) + _sized(record)
    counted = struct.pack(">ibI", -1, 2, _crc32c(checked)) + checked
    batch = struct.pack(">qi", 0, len(counted)) + counted
    request = struct.pack(">hhihhhiih", 0, 3, 1, -1, -1, -1, 30_000, 1, len(topic)) + topic.encode()
    request += struct.pack(">iii", 1, 0, len(batch)) + batch
    host, port = address.split(":")
    with socket.create_connection((host, int(port))) as connection, connection.makefile("rb") as stream:
        connection.sendall(len(request).to_bytes(4) + request)
        answer = stream.read(int.from_bytes(stream.read(4)))
    assert struct.unpack_from(">h", answer, 18 + len(topic)) == (0,), "the broker refused the record"


def _sized(data):
    return _varint(len(data)) + data


def _varint(number):
    number, data = number << 1, b""
    while number > 127:
        number, data = number >> 7, data + bytes([number & 127 | 128])
    return data + bytes([number])


def _crc32c(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    return crc ^ 0xFFFFFFFF
