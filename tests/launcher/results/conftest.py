import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from launcher.models import Sweep


@pytest.fixture
def send_logs(web, cluster):
    """Sends the form for importing. `logs` has each file's text or bytes, by its name."""

    def send(logs, **typed):
        pairs = logs.items() if isinstance(logs, dict) else logs
        files = [SimpleUploadedFile(n, t.encode() if isinstance(t, str) else t) for n, t in pairs]
        return web.post("/results/import/", {"logs": files, **typed})

    return send


@pytest.fixture
def imported(send_logs):
    def importing(logs, template="nccl-tests", **typed):
        assert send_logs(logs, template=template, **typed).status_code == 302
        return Sweep.objects.first()

    return importing


@pytest.fixture
def change(web):
    def changing(sweep, action):
        sent = web.post(f"/sweeps/{sweep.pk}/change/", {"action": action})
        assert sent.status_code == 302
        return sweep

    return changing


@pytest.fixture
def pin(change):
    return lambda sweep: change(sweep, "pin")


@pytest.fixture
def against(visit):
    """Each point's cell under "Against baseline", without the name of its figure."""

    def cells(sweep):
        page = visit(sweep.get_absolute_url())
        if "Against baseline" not in page.all("#point-table thead th"):
            return []
        texts = page.column("Against baseline", "#point-table")
        return [text.split()[-1] if text.endswith("%") else text for text in texts]

    return cells
