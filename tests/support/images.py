"""Pictures to test with, and an S3 service on loopback."""

import logging
import random
import struct
import uuid
import zlib
from contextlib import contextmanager
from io import BytesIO

from PIL import Image


def picture(size=(64, 48), kind="PNG", seed=0, **options):
    """Coloured blocks, which differ with the seed."""
    blocks = Image.frombytes("RGB", (4, 4), random.Random(seed).randbytes(48))
    return encoded(blocks.resize(size, Image.Resampling.NEAREST), kind, **options)


def encoded(image, kind="PNG", **options):
    file = BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def claiming(width, height):
    """A tiny PNG whose header claims these dimensions."""
    data = picture()
    header = b"IHDR" + struct.pack(">II", width, height) + data[24:29]
    return data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]


def stored_file(folder, digest):
    (path,) = folder.rglob(digest)
    return path


@contextmanager
def s3_service():
    """Yields `objects` settings. The endpoint and credentials are explicit, so nothing else is contacted."""
    import httpx
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    try:
        endpoint, bucket = f"http://127.0.0.1:{server.get_host_and_port()[1]}", f"b{uuid.uuid4().hex}"
        httpx.put(f"{endpoint}/{bucket}", trust_env=False).raise_for_status()
        s3 = {"endpoint": endpoint, "region": "us-east-1", "key": "dummy", "secret": "dummy-secret"}
        yield {"location": f"s3://{bucket}/cards", "s3": s3}
    finally:
        server.stop()
