"""A fake cluster whose files are real, in a temporary home, and reached by the real commands."""

from dataclasses import replace

from queues.backends.slurm.text.backend import TextBackend
from queues.scheduler.files import FileSystem
from queues.scheduler.transports.local import LocalTransport


def give_real_files(slurm, home):
    real = TextBackend(LocalTransport(), timeout_s=20)
    for name in vars(FileSystem):
        if not name.startswith("_"):
            setattr(slurm, name, getattr(real, name))
    slurm.about = replace(slurm.about, login_home=str(home))
    return home
