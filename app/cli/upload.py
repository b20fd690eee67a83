"""`fivegate upload`."""

import json
from dataclasses import asdict
from typing import Annotated

import typer

from fivegate import uploads
from fivegate.cli.options import ProjectOption, project_root
from fivegate.cli.terminal import err
from fivegate.runtime.logs import plain

ImageArgument = Annotated[
    typer.FileBinaryRead,
    typer.Argument(metavar="FILE", help="A PNG, JPEG or WebP image, or - for standard input."),
]
TenantOption = Annotated[str, typer.Option("--tenant", metavar="TENANT", help="Whose image it is.")]


def upload(
    context: typer.Context, file: ImageArgument, tenant: TenantOption, project: ProjectOption = None
) -> None:
    """Check and store an image, and print its reference, media type, size and digest as JSON.

    Exits with 0 if it was stored, 1 if it was refused, and 2 if it could not run.
    """
    try:
        stored = uploads.upload(file, tenant=tenant, project=project_root(context, project))
    except uploads.UploadRefused as refusal:
        err.print(plain(f"fivegate: {file.name} is refused ({refusal.code}): {refusal}"))
        raise typer.Exit(1) from None
    print(json.dumps(asdict(stored)))
