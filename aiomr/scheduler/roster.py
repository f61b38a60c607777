"""Which workers may be given work."""

from aiomr.scheduler import outputs
from aiomr.scheduler.state import State, Worker


def update(s: State, worker: Worker) -> None:
    """Call after any change to a worker's standing."""
    usable = _is_willing(s, worker) and worker.aside_until_s is None
    if usable == (worker.id in s.usable):
        return
    s.roster += 1
    if usable:
        s.usable[worker.id] = worker
        s.slots += worker.hello.slots
        for place in worker.places:
            s.places.setdefault(place, {})[worker.id] = worker
        if len(worker.attempts) < worker.hello.slots:
            s.idle[worker.id] = worker
    else:
        del s.usable[worker.id]
        s.slots -= worker.hello.slots
        s.idle.pop(worker.id, None)
        for place in set(worker.places):
            del s.places[place][worker.id]
            if not s.places[place]:
                del s.places[place]


def _is_willing(s: State, worker: Worker) -> bool:
    return s.workers.get(worker.id) is worker and not worker.draining and worker.disconnected_s is None


def set_aside(s: State, worker: Worker, *, unreachable: bool = False) -> bool:
    """Give the worker nothing for a while, unless it is the last. Says whether it was set aside."""
    if not any(other != worker.id for other in s.usable):
        return False
    worker.aside_until_s = s.now_s + s.settings.set_aside_s
    worker.strikes = 0
    worker.complaints.clear()
    update(s, worker)
    if unreachable:
        worker.unreachable = True
        outputs.lose_all(s, worker)
    return True


def reinstate_if_due(s: State, worker: Worker) -> None:
    if worker.aside_until_s is not None and (s.now_s >= worker.aside_until_s or not s.usable):
        worker.aside_until_s = None
        if worker.unreachable:
            worker.unreachable = False
            worker.audit_at_s = s.now_s  # to take back the outputs that it still has
        update(s, worker)
