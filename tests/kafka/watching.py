"""The watchdog's sampling, on a rig's clock."""

from streamnb.monitor.stalls.tracker import StallTracker


def watch(rig, seconds):
    """Sample the waits for so long. Returns how long each cause has stalled by the end."""
    tracker = StallTracker()
    for _ in range(seconds):
        if hung := tracker.check(rig.runtime.monotonic()):
            return {"hung": hung.what}
        rig.runtime.sleep(1)
    return {cause: each for cause, each in tracker.stalled_seconds.items() if each}
