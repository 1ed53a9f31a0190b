from celery import shared_task

from portal.notifications import detection, sending
from queues.db import leases


@shared_task
def notify() -> None:
    with leases.hold("notify") as lease:
        if lease:
            try:
                detection.create_notices()
            finally:
                sending.send_due_notices()
