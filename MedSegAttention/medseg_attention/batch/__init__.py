"""Outlining many scans, resumably."""

from dataclasses import astuple
from pathlib import Path

from ..checks import checked_values
from ..errors import MedSegError
from ..inference import open_network
from ..measurements import measure_labels
from ..model import Model
from ..outputs import Result
from ..progress import Progress, silent
from .discovery import Job
from .ledger import SEGMENTATIONS, Ledger, Record
from .summary import write_summary
from .work import Settings, record_of, run_here, run_on_cluster

__all__ = ["Settings", "record_correction", "run_batch"]


def run_batch(
    model: Model,
    jobs: list[Job],
    output: Path,
    settings: Settings,
    progress: Progress = silent,
    *,
    scheduler: str | None = None,
    identifiers: bool = False,
) -> list[Record]:
    """Outline the scans that are not yet done, write the summary, and return each scan's record.

    A scan is done again if it failed, or if its files, the weights or the settings have changed.
    """
    if not jobs:
        raise MedSegError(f"The folder holds no scan for the {model.name} model: check the folder and the model.")
    settings.options  # noqa: B018 - refuses wrong settings before anything is written
    for stage in model.stages:
        open_network(model.weights(stage))
    ledger = Ledger(output, model.name, jobs)
    stamps = {job.key: [job.stamp(), model.version, *astuple(settings)] for job in jobs}
    files = {job.key: f"{SEGMENTATIONS}/{ledger.name(job)}.{settings.format}" for job in jobs}
    records, tasks = {}, []
    for job in jobs:
        record, target = ledger.record(job), output / files[job.key]
        if record and record["stamp"] == stamps[job.key] and target.is_file():
            records[job.key] = record
            continue
        if target.is_file() and record and record["written"] != _written(target):
            _set_aside(target)
        tasks.append((job, target))
    finished = len(records)

    def report() -> None:
        progress((len(records) - finished) / max(len(tasks), 1), f"scan {min(len(records) + 1, len(jobs))} of {len(jobs)}")

    work = run_on_cluster(model, tasks, settings, scheduler) if scheduler else run_here(model, tasks, settings, report)
    for job, record in work:
        records[job.key] = record | {"scan": ledger.name(job)}
        if not record["error"]:
            records[job.key] |= {"stamp": stamps[job.key], "segmentation": files[job.key], "written": _written(output / files[job.key])}
            ledger.store(job, records[job.key])
        report()
    ordered = [records[job.key] for job in jobs]
    write_summary(model, jobs, ordered, output, identifiers=identifiers)
    return ordered


def record_correction(model: Model, jobs: list[Job], records: list[Record], scan: str, output: Path, settings: Settings) -> list[Record]:
    """Measure a scan's segmentation again after it was edited in place, and return the records with the new figures."""
    from ..reading.segments import read_labels

    index = [record["scan"] for record in records].index(scan)
    volume = checked_values(jobs[index].read(), model.modality)
    labels = read_labels(model, output / records[index]["segmentation"], volume.grid)
    record = records[index] | record_of(model, Result(volume, labels, measure_labels(model, volume, labels, settings.options)))
    Ledger(output, model.name, jobs).store(jobs[index], record)
    records = [*records[:index], record, *records[index + 1 :]]
    write_summary(model, jobs, records, output, identifiers=False)
    return records


def _written(file: Path) -> list[int]:
    return [file.stat().st_size, file.stat().st_mtime_ns]


def _set_aside(file: Path) -> None:
    """Keep a segmentation that someone has edited since the batch wrote it."""
    names = (file.with_name(f"edited-{number}-{file.name}") for number in range(1, 10_000))
    file.rename(next(name for name in names if not name.exists()))
