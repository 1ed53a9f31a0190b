from celery import shared_task

from portal.notifications import finding, sending
from queues.db import leases


@shared_task
def notify() -> None:
    with leases.hold("notify") as lease:
        if lease:
            try:
                finding.look()
            finally:
                sending.send_what_is_due()
