import numpy as np

from queues.backends.demo.usage import DemoTelemetry
from queues.scheduler.telemetry import Steps
from queues.scheduler.usage import Metric, UsageSource


def test_it_calls_itself_a_simulation_and_has_busy_and_idle_gpus(backend, tmp_path, clock):
    jobs = [job for job in backend.jobs().records if job.state == "RUNNING"]
    placed = (one for some in backend.placements(jobs).values() for one in some)
    held = {(one.node, str(index)) for one in placed for index in one.gpu_indices}
    source = DemoTelemetry(tmp_path, clock=lambda: clock.now)
    report = source.read(Steps(1000, 60, 15), 1000, {})  # by a clock that is not the demo's
    (gpus,) = (one for one in report.exporters[0].readings if one.metric == Metric.GPU)
    peaks = np.fmax.reduce(gpus.values, axis=1)[[(s.node, s.gpu) in held for s in gpus.series]]
    assert report.source == UsageSource.SIMULATION
    assert 0 < np.count_nonzero(peaks < 1) < np.count_nonzero(peaks > 50)
    assert peaks.max() <= 100
