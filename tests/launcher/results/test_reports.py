import re

import pytest

from launcher.core import targets
from launcher.core.redaction import redact
from launcher.models import Run
from tests.support.pages import Page

LOG = "nodeglass: kernel 6.8.0-45\nnodeglass: job 1 starts on n1\nanswer: {}"


def test_a_report_is_one_file_with_verdicts_plots_versions_and_scripts(measure, web):
    typed = {
        "title": "<b>New</b> nodes",
        "variables": "N={1,2,3}\nHF_TOKEN=s3cr3t value\nMODE=fast",
        targets.FIELD: "answer >= 15",
    }
    sweep = measure(lambda run: LOG.format(10 * run.point) if run.point < 3 else "oops", **typed)
    response = web.get(f"/results.html?sweep={sweep.pk}")
    page, html = Page(response), response.content.decode()
    assert response["Content-Disposition"] == f'attachment; filename="custom-{sweep.pk}.html"'
    assert page.text("h1") == "<b>New</b> nodes"
    for said in ("misses the target of 15", "alpha, partition main", "6.8.0-45", "no value for"):
        assert said in page.text()
    assert page.all("svg.plot")
    script = Run.objects.first().output.script
    assert page.html.pre.get_text() == script.replace("'s3cr3t value'", "[hidden]")
    assert "s3cr3t" not in html
    assert not re.search(r"<script|<link|\b(href|src)=|url\(|@import", html)


def test_a_comparison_dates_its_sweeps_in_full(measure, web):
    first, second = (measure(lambda _, n=n: n, title="Same") for n in (1, 2))
    page = Page(web.get(f"/results.html?sweep={first.pk}&sweep={second.pk}"))
    assert page.text("h1") == "Comparison of 2 sweeps"
    assert f"{first.created_at:%Y-%m-%d %H:%M} UTC" in page.text()
    assert web.get("/results.html?sweep=999").status_code == 404


@pytest.mark.parametrize(
    "line",
    [
        "export WANDB_API_KEY=s3cr3t",
        "export AWS_SECRET_ACCESS_KEY='s3cr3t'\"${X}\"s3cr3t",
        "PGPASSWORD=s3cr3t psql",
        "hf_token: s3cr3t",
        '{"password": "s3cr3t"}',
        "private_key: |\n  s3cr3t\n  s3cr3t",
        "KEY='one\ns3cr3t'",
        "huggingface-cli login --token s3cr3t",
        "curl -H 'Authorization: Bearer s3cr3t'",
        "git clone https://me:s3cr3t@example.org/a.git",
        "SLURM_JWT=s3cr3t DB_PASSWORD_PROD=s3cr3t SECRET_KEY_BASE=s3cr3t MYSQL_PWD=s3cr3t",
        "AZURE_STORAGE_CREDENTIALS=s3cr3t HF_TOKEN_WRITE=s3cr3t",
        "password = 's3cr3t'",
        "curl -u alice:s3cr3t example.org",
        "docker login -u alice -p s3cr3t",
        "machine example.org login alice password s3cr3t",
        "echo hf_s3cr3taaaaaaaaaaaaaaaaaaa",
    ],
)
def test_what_looks_like_a_secret_is_hidden(line):
    assert "s3cr3t" not in redact(line)
    assert redact(f"before\n{line}\nafter").splitlines()[::-1][0] == "after"


def test_a_models_settings_are_not_taken_for_secrets():
    text = "tokens:\n  num_key_value_heads: 8\n  eos_token_id: 2\ntokenizer: gpt2\nkey:\n  a: 1\n"
    text += 'sort --key=2 f; PWD=/a; TOKENIZERS_PARALLELISM=false; mkdir -p out; echo "answer: 4"'
    assert redact(text) == text
    assert redact("API_KEY=s3cr3t ./run; echo done") == "API_KEY=[hidden] ./run; echo done"


def test_a_secret_that_was_swept_is_hidden_in_tables_and_plots_too(measure, web):
    typed = {
        "variables": "HF_TOKEN={s3cr3t1,s3cr3t2}",
        targets.FIELD: "answer>1 if $HF_TOKEN=s3cr3t2",
    }
    sweep = measure(lambda run: run.point, **typed)
    page = Page(web.get(f"/results.html?sweep={sweep.pk}"))
    assert "s3cr3t" not in page.response.text
    assert page.all("table.points tbody th + td") == ["[hidden] 1", "[hidden] 2"]
    assert "meets the target" in page.text()
