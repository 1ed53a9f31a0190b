"""Runs inside a lab, as root, the commands that it reads. That is cheaper than entering it."""

import json
import os
import pwd
import subprocess
import sys
from functools import cache


@cache
def login(name):
    user = pwd.getpwnam(name)
    if not os.path.isdir(logs := f"{user.pw_dir}/logs"):  # noqa: PTH112
        subprocess.run(["install", "-d", "-o", name, user.pw_dir, logs], check=True)
    return user, os.getgrouplist(name, user.pw_gid)


for line in sys.stdin:
    name, command, stdin, variables = json.loads(line)
    user, groups = login(name)
    environment = {"PATH": os.environ["PATH"], "HOME": user.pw_dir, "USER": name, "LOGNAME": name}
    try:
        done = subprocess.run(
            command,
            input=stdin.encode(),
            capture_output=True,
            cwd=user.pw_dir,
            env=environment | variables,
            user=user.pw_uid,
            group=user.pw_gid,
            extra_groups=groups,
            timeout=200,
        )
        texts = (one.decode(errors="replace") for one in (done.stdout, done.stderr))
        print(json.dumps([done.returncode, *texts]), flush=True)
    except (OSError, subprocess.TimeoutExpired) as error:
        print(json.dumps([127, "", str(error)]), flush=True)
