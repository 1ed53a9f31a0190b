import gzip
import io
import json

import pytest
from django.core.management import CommandError, call_command

LOG = b"loading\n\x1b[31mModuleNotFoundError: No module named 'a'\n"


def diagnose(*args):
    call_command("diagnose", *map(str, args), stdout=(out := io.StringIO()))
    return out.getvalue()


def test_a_compressed_log_gives_its_cause_lines_and_next_step(tmp_path):
    (path := tmp_path / "a.out.gz").write_bytes(gzip.compress(LOG))
    summary, line, advice = diagnose(path).splitlines()
    assert summary == "The Python module a is not installed."
    assert line == "  > ModuleNotFoundError: No module named 'a'"
    assert advice.startswith("Install it")


def test_standard_input_gives_json(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(LOG)))
    found = json.loads(diagnose("-", "--json"))
    assert (found["cause"], len(found["lines"])) == ("missing_package", 1)


def test_no_cause_is_no_error(tmp_path):
    (path := tmp_path / "a.out").touch()
    assert diagnose(path) == "No cause found.\n"
    found = json.loads(diagnose(path, "--json"))
    assert found == {"cause": None, "lines": [], "summary": None, "advice": None}


def test_a_missing_or_binary_file_is_refused(tmp_path):
    with pytest.raises(CommandError, match="cannot be read: No such file"):
        diagnose(tmp_path / "a.out")
    (tmp_path / "a.out").write_bytes(b"\x7fELF" + b"\0\xff" * 500)
    with pytest.raises(CommandError, match="is not text"):
        diagnose(tmp_path / "a.out")
