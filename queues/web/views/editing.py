"""This view edits a small text file, and never overwrites a change that it has not shown."""

import hashlib
import re
import secrets
from typing import Any

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods

from queues import text_files
from queues.access import audit
from queues.access.permissions import Access
from queues.files import questions, requests
from queues.files.questions import MAX_EDITED_BYTES, Opened
from queues.web.views import file_requests, files
from queues.web.views.pages import safe_redirect_url

_SAVE_WAITS_S = 20
_TOO_LARGE = f"Only a file of up to {MAX_EDITED_BYTES >> 10} KiB can be edited here."
_CHANGED = (
    "The file has changed or gone since you opened it, so nothing was saved. Your text is still "
    "here. Open the file in a new tab to see it as it is now, and make your change there."
)


class EditForm(forms.Form):
    text = forms.CharField(
        required=False,
        strip=False,
        widget=forms.Textarea(
            {"rows": 24, "spellcheck": "false", "class": "editor", "wrap": "off"}
        ),
    )
    keeps_crlf = forms.BooleanField(label="Keep its Windows line ends (CRLF)", required=False)
    had_crlf = forms.BooleanField(widget=forms.HiddenInput, required=False)
    sha256 = forms.RegexField("^[0-9a-f]{64}$", widget=forms.HiddenInput)
    key = forms.CharField(max_length=40, widget=forms.HiddenInput)

    def clean(self) -> dict[str, Any]:
        """A browser sends every line end as CRLF."""
        typed = self.cleaned_data
        line_end = "\r\n" if typed.get("keeps_crlf") else "\n"
        data = re.sub(r"\r\n?|\n", line_end, typed.get("text", "")).encode()
        if len(data) > MAX_EDITED_BYTES:
            raise forms.ValidationError({"text": _TOO_LARGE})
        return typed | {"data": data}


@require_http_methods(["GET", "POST"])
def edit(request: HttpRequest, name: str) -> HttpResponse:
    access = file_requests.file_access(request, name)
    path, back = files.path_asked_for(request, access), request.GET.get("back", "")
    back = (
        safe_redirect_url(back, "overview") if back else files.address("files", access, path=path)
    )
    context = files.about_path(access, path) | {"back": back}
    if request.method == "POST":
        form = EditForm(request.POST)
        problem = _save(request, access, path, form) if form.is_valid() else "It was not saved."
        if not problem:
            return redirect(back)
        return render(
            request, "queues/files/edit.html", context | {"form": form, "problem": problem}
        )
    file_requests.note_reading(request, access.cluster, "open", path)
    question = questions.Open(path, size_bytes=MAX_EDITED_BYTES)
    reply = file_requests.ask_and_wait(request, access.cluster, question)
    if reply.is_pending:
        return render(request, "queues/files/edit.html", context | {"is_pending": True})
    try:
        context["form"] = _form_for(reply.value, reply.error)
    except ValueError as error:
        context["problem"] = str(error)
    return render(request, "queues/files/edit.html", context)


def _form_for(opened: Opened | None, error: str) -> EditForm:
    """Refuses a file that a browser would not give back as it is."""
    if not (opened and opened.chunk):
        raise ValueError(error or (opened and opened.about.error) or "There is no such file.")
    data = opened.chunk.data
    if opened.chunk.size_bytes > MAX_EDITED_BYTES:
        raise ValueError(_TOO_LARGE)
    if not opened.about.is_writable:
        raise ValueError("You may not write to this file.")
    text = data.decode(errors="replace")
    if "\0" in text or text.encode() != data:
        raise ValueError("It is not text in UTF-8, so saving it from here would damage it.")
    is_script = text_files.plain_lines(text).startswith("#!")
    is_mixed = "\r" in text and re.search("(?<!\r)\n", text) and not is_script
    if is_mixed or re.search("\r(?!\n)", text):
        raise ValueError(
            "It has a carriage return in only some places, which a browser would change."
        )
    initial = {
        "text": text,
        "sha256": hashlib.sha256(data).hexdigest(),
        "key": secrets.token_hex(8),
    }
    # sbatch refuses a script with CRLF.
    return EditForm(
        initial=initial | {"had_crlf": "\r" in text, "keeps_crlf": "\r" in text and not is_script}
    )


def _save(request: HttpRequest, access: Access, path: str, form: EditForm) -> str:
    """Returns why the file was not saved, or "" if it was."""
    typed, cluster = form.cleaned_data, access.cluster
    question = questions.Save(path, typed["data"], typed["sha256"], typed["key"])
    reply = file_requests.ask_and_wait(request, cluster, question, None, _SAVE_WAITS_S)
    problem = "" if reply.value else reply.error or _CHANGED
    if reply.is_pending:
        problem = "The cluster has not answered yet. Press Save again to see whether it is saved."
    elif reply.error:
        reply.row.delete()  # so that Save tries again; the digest keeps that from doing harm
    elif reply.value:
        requests.forget_earlier(reply)
    outcome = "not confirmed" if reply.is_pending else problem.partition(".")[0] or "saved"
    audit.note(request.user, "edit", path, outcome, cluster=cluster, request=request)
    return problem
