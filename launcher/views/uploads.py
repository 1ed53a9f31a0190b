"""The files sent with a form become text or an Upload at once, so that none is lost."""

from collections.abc import Sequence
from typing import Any

from django.core.files.uploadedfile import UploadedFile
from django.http import HttpRequest
from django.utils import timezone

from launcher.core import archives, inputs
from launcher.core.spec import Spec
from launcher.models import Upload
from queues import text_files
from queues.scheduler.submissions import StagedFile
from queues.web.formats import size_of_file


def read_files(request: HttpRequest, spec: Spec, typed: dict[str, str]) -> dict[str, str]:
    """Puts each file's text or upload id into `typed`, and returns the errors by field."""
    problems = {}
    for name, parameter in spec.parameters.items():
        try:
            if not (files := request.FILES.getlist(f"{name}:file")):
                continue
            if parameter.type == "folder":
                typed[name] = str(store(request, unpacked(files)).pk)
            else:
                typed[name] = _text(files[0])
        except ValueError as error:
            problems[name] = str(error)
    return problems


def unpacked(files: Sequence["UploadedFile[Any]"]) -> list[StagedFile]:
    if sum(file.size or 0 for file in files) > archives.MAX_BYTES:
        raise ValueError(f"That is more than {archives.MAX_BYTES >> 20} MiB.")
    return archives.read([(file.name or "file", file.read()) for file in files])


def _text(file: "UploadedFile[Any]") -> str:
    if (file.size or 0) > inputs.MAX_CHARACTERS:
        raise ValueError(f"{file.name} is larger than {inputs.MAX_CHARACTERS >> 10} KiB.")
    try:
        text = text_files.decode(file.read())
    except UnicodeError:
        text = "\0"
    if "\0" in text:
        raise ValueError(f"{file.name} is not text. Save it as UTF-8.")
    return text


def store(request: HttpRequest, files: list[StagedFile]) -> Upload:
    """Stores the files. Identical ones reuse an upload, so that a repeated request is identical."""
    names = ", ".join(file.path for file in files[:3])
    more = f" and {len(files) - 3:,} more" if files[3:] else ""
    size = size_of_file(sum(len(file.data) for file in files))
    same: dict[str, Any] = {"owner_id": request.user.pk or 0, "summary": f"{names}{more} ({size})"}
    same["packed"] = archives.pack(files)
    if Upload.objects.filter(**same).update(created_at=timezone.now()):
        return Upload.objects.filter(**same).defer("packed").earliest("pk")
    return Upload.objects.create(**same)
