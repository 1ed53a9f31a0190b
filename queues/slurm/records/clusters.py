"""The first migration names a default at this path, and a released migration is never edited.

Nothing else imports this module. The records are in `queues.scheduler.records`.
"""

SchedulingRecord = dict
