"""When a stage gets its tasks, and when they may start."""

from aiomr.protocol.jobs import FromParts, FromShuffle, FromSplits
from aiomr.scheduler import entries, epochs, ledger, outputs, queues
from aiomr.scheduler.state import Job, StageRun, State

MAX_SAMPLES = 400_000  # of one stage, roughly


def advance(s: State, job: Job) -> None:
    """Open the stages whose inputs are finished, and note which stages are."""
    for stage in job.stages:
        waits_for = [job.stages[number] for number in stage.spec.receipts_of]
        inputs = [job.stages[number] for number in ledger.inputs_of(stage.spec)]
        if stage.spec.output == "commit":
            waits_for = job.stages[:-1]
        elif not isinstance(stage.spec.input, FromParts):
            waits_for += inputs
        if not stage.opened and all(other.finished for other in waits_for):
            open_stage(s, stage)
        stage.finished = stage.opened and not stage.unfinished and all(other.finished for other in inputs)
        if stage.started_s is not None and (stage.live or not stage.seconds or not stage.finished):
            stage.seconds = s.now_s - stage.started_s


def open_stage(s: State, stage: StageRun) -> None:
    stage.opened = True
    for index, size_bytes in _tasks_with_input(s, stage):
        queues.offer(s, epochs.add_task(stage, index, size_bytes))


def _tasks_with_input(s: State, stage: StageRun) -> list[tuple[int, int]]:
    """The number and input size of each task that has something to do."""
    source = stage.spec.input
    if isinstance(source, FromSplits):
        return [(index, split.size_bytes) for index, split in enumerate(source.splits)]
    if isinstance(source, FromParts):
        parts = queues.source_of(s, stage)
        wins = [(task.index, task.win.done) for task in parts.tasks.values() if task.win] if parts else []
        return [(index, done.tally.bytes_out) for index, done in wins if outputs.has_records(done)]
    if isinstance(source, FromShuffle):
        inputs = [stage.job.stages[number] for number in source.stages]
        return _ranges(s, stage, source, inputs) if source.ranged else _partitions(source, inputs)
    return [(0, 0)]


def _partitions(source: FromShuffle, inputs: list[StageRun]) -> list[tuple[int, int]]:
    filled = 0
    for stage in inputs:
        filled |= stage.filled
    partitions = [p for p, bit in enumerate(reversed(f"{filled:b}")) if bit == "1" and p < source.partitions]
    # Only each map's largest partitions are known, so the mean stands in for the others.
    mean_bytes = sum(outputs.total(stage).bytes_out for stage in inputs) // max(len(partitions), 1)
    return [(p, max(mean_bytes, sum(i.partition_bytes.get(p, 0) for i in inputs))) for p in partitions]


def _ranges(s: State, stage: StageRun, source: FromShuffle, inputs: list[StageRun]) -> list[tuple[int, int]]:
    if not any(outputs.total(other).records_out for other in inputs):
        return []
    if stage.boundaries is None:
        wins = (task.win for other in inputs for task in other.tasks.values() if task.win)
        samples = [sample for win in wins for sample in win.done.samples]
        boundaries = pick_boundaries(samples, source.partitions)
        ledger.record(s, stage.job.id, entries.Bounded(stage.number, boundaries))
    return [(index, 0) for index in range(len(stage.boundaries or ()) + 1)]


def pick_boundaries(samples: list[tuple[bytes, int]], partitions: int) -> list[bytes]:
    """At most `partitions - 1` rising labels that cut the samples into ranges of about equal bytes."""
    samples = sorted(samples)
    left_bytes = sum(size_bytes for _, size_bytes in samples)
    boundaries: list[bytes] = []
    range_bytes = 0
    previous = None
    for label, size_bytes in samples:
        ranges_left = partitions - len(boundaries)
        if ranges_left > 1 and range_bytes and label != previous and range_bytes * ranges_left >= left_bytes:
            boundaries.append(label)
            left_bytes -= range_bytes
            range_bytes = 0
        range_bytes += size_bytes
        previous = label
    return boundaries


def thinned(samples: list[tuple[bytes, int]], task: int, tasks: int) -> list[tuple[bytes, int]]:
    """A task's share of `MAX_SAMPLES`. Each task keeps other ones, or all would name the same few labels."""
    step = -(-len(samples) * tasks // MAX_SAMPLES)
    if step <= 1:
        return samples
    groups = (samples[start : start + step] for start in range(0, len(samples), step))
    return [(group[task % len(group)][0], sum(size for _, size in group)) for group in groups]


def may_start(s: State, stage: StageRun) -> bool:
    """Whether the stage's waiting tasks can be given out now."""
    job = stage.job
    if stage.spec.output == "commit":
        settled = job.closing is not None or all(other.finished for other in job.stages[:-1])
        return settled and not is_still_staging(s, job)
    if job.prefix and job.state == "running" and stage.number not in job.prefix.awake:
        return False
    source = stage.spec.input
    return not isinstance(source, FromShuffle) or not any(job.stages[n].lost for n in source.stages)


def is_still_staging(s: State, job: Job) -> bool:
    """Whether some attempt may still be writing to the job's sink."""
    return (
        job.staged_attempts > 0
        or (job.staged_before_boot and s.grace_until_s is not None)
        or any(stray.writes_for is job for stray in s.strays.values())
    )
