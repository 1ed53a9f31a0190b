"""Installs pip into the running environment, for a Python that has neither it nor ensurepip."""

import hashlib
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from urllib.parse import urljoin
from urllib.request import urlopen

page = os.environ.get("PIP_INDEX_URL", "https://pypi.org/simple").rstrip("/") + "/pip/"
try:
    links = re.findall(
        r'href="([^"#]*/(pip-25\.[0-9.]+-py3-none-any\.whl))#sha256=(\w+)"',
        urlopen(page, timeout=60).read().decode(),
    )
    url, name, sha256 = max(links, key=lambda link: link[1])
    content = urlopen(urljoin(page, url), timeout=60).read()
except (OSError, ValueError) as error:
    sys.exit(f"This Python has no pip, and none came from {page} ({error}). Install python3-venv.")
if hashlib.sha256(content).hexdigest() != sha256:
    sys.exit(f"The download of {name} was damaged. Try again.")
with tempfile.TemporaryDirectory() as folder:
    wheel = Path(folder, name)
    wheel.write_bytes(content)
    subprocess.run(
        [sys.executable, wheel / "pip", "install", "-q", "--no-index", wheel], check=True
    )
