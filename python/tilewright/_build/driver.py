"""tw.build, tw.tune and tw.explain, which check their arguments and call the C++ compiler."""

import functools
import os
import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

from tilewright import _compiler
from tilewright._command.command_line import own_command
from tilewright._compiler import Pipeline, Schedule
from tilewright._build.executors import run_on
from tilewright._build.jobs import job_for, refuse_unshared_writes
from tilewright._library.library import Library, from_built
from tilewright._library.model import require_eagers_gradient
from tilewright._errors.mistakes import brief, public, warn
from tilewright.errors import BuildError

_Path: TypeAlias = str | os.PathLike[str]
_Schedule: TypeAlias = Schedule | _Path | None
_Schedules: TypeAlias = _Schedule | Sequence[_Schedule]
_Gradient: TypeAlias = bool | Sequence[str]
_Targets: TypeAlias = str | Iterable[str] | None

_TARGET = re.compile(r"(cpu|cuda|emulate:|sm_\d|compute_\d)[\w,:@]*")
# Matches a string that is a schedule's path rather than its text: one that ends in .schedule, or a
# single line with no step, section header, comment or version.
_FILE = re.compile(r".*\.schedule|(?!\s*(version |//|$))[^(\[#\n]+")


@public
def build(
    pipeline: Pipeline | Sequence[Pipeline],
    schedule: _Schedules | Sequence[_Schedules] = None,
    target: _Targets = None,
    *,
    gradient: _Gradient = False,
    records: _Path | None = None,
    require_records: bool = False,
    name: str | None = None,
    jobs: int | None = None,
) -> Library:
    """Compiles a pipeline, or a list of them with a list of schedules, into one library.

    `schedule` is a Schedule, its text, or the path of its file. Steps that it leaves open come
    from the tuning `records`, or else from the cost model. Building needs no GPU.
    `target` is a name such as "sm_90a", "cpu" or "emulate:sm_86", or a list of them; by default
    it is this machine's GPU, else its CPU. `jobs` limits the parallel compilations.
    A missing or stale record gives a warning, or with `require_records` an error.

    `gradient` is True, or the names of the inputs to differentiate. It adds a forward and a backward
    pass, through which a call on PyTorch's tensors can be trained. The pipeline's schedule may then
    be a list: one for the pipeline itself, and one for each pass. A model that was imported with
    `grad=True` has only the two passes.
    """
    work = _jobs(pipeline, schedule, gradient)
    if name is None:
        name = (pipeline[0] if isinstance(pipeline, Sequence) else pipeline).name
    _require(isinstance(name, str), "name", name, "a string")
    options = _options(target, records, jobs, require_records=bool(require_records))
    return from_built(_compiler._build(name, work, options), pipeline)


@public
def tune(
    pipeline: Pipeline,
    schedule: _Schedules = None,
    target: _Targets = None,
    *,
    gradient: _Gradient = False,
    budget: float = 60,
    records: _Path | None = None,
    report: _Path | None = None,
    jobs: int | None = None,
    executor: Any = None,
    verbose: bool = False,
) -> Any:
    """Completes `schedule` with the fastest steps that are found in `budget` seconds.

    Candidates run in another process, on data of their own, and count only if they match the
    reference. Results are added to `records` as they come, and a later call resumes from them.
    `report` names an HTML page to write. For a target that this machine cannot run, it warns and
    gives what `build` would choose. `verbose` prints the progress, each trial and a summary.

    With an `executor`, such as one of concurrent.futures, Dask or submitit, each kernel is tuned
    by one of its workers, and `budget` is the sum of their time.

    The result is a Schedule. With a gradient it is a list of them, in the order that `build` takes.
    """
    is_time = isinstance(budget, int | float) and 0 <= budget <= sys.float_info.max
    _require(is_time, "budget", budget, "a number of seconds")
    _require(isinstance(report, str | os.PathLike | None), "report", report, "a path")
    can_submit = executor is None or callable(getattr(executor, "submit", None))
    _require(can_submit, "executor", executor, "a concurrent.futures.Executor")
    options = _options(target, records, jobs, verbose=verbose)
    elsewhere = None if executor is None else functools.partial(run_on, executor, jobs or 0)
    work = _jobs_of_one(pipeline, schedule, gradient)
    tuned = _compiler._tune(work, options, budget, os.fsencode(report or ""), elsewhere)
    return tuned[0] if len(tuned) == 1 else tuned


@public
def explain(
    pipeline: Pipeline,
    schedule: _Schedules = None,
    target: _Targets = None,
    *,
    gradient: _Gradient = False,
    records: _Path | None = None,
    detail: bool | None = None,
    kernel: str | None = None,
    after: str | None = None,
    source: bool = False,
) -> str:
    """Describes what `build` would make, starting with a table of its distinct kernels.

    `detail` adds the algorithm, the schedule, the loop nest, and each kernel's launch, registers,
    shared memory and tile program. By default they are shown for up to four distinct kernels.
    `kernel` shows the detail of the kernel with that name, or of those whose names contain it.
    `after` shows tile programs as a pass left them: it is the pass's name, "lower" or "all".
    `source` adds the generated source. With a gradient, each pass is described in turn.
    """
    _require(isinstance(detail, bool | None), "detail", detail, "True or False")
    for keyword, name in (("kernel", kernel), ("after", after)):
        is_name = isinstance(name, str) and name != "" and name.isprintable()
        _require(name is None or is_name, keyword, name, "a name")
    work, options = _jobs_of_one(pipeline, schedule, gradient), _options(target, records)
    return str(_compiler._explain(work, options, detail, kernel or "", after or "", bool(source)))


def _require(holds: bool, name: str, value: object, wanted: str) -> None:
    if not holds:
        raise BuildError(f"{name} is {brief(value)}, but must be {wanted}.")


def _jobs(pipelines: Any, schedules: Any, gradient: object) -> list[Any]:
    """The compiler's jobs: one for each pipeline, and for each pass of its gradient."""
    if not isinstance(pipelines, list | tuple):
        return _jobs_of_one(pipelines, schedules, gradient)
    _require(len(pipelines) > 0, "pipeline", pipelines, "a Pipeline or a list of them")
    if schedules is None:
        schedules = [None] * len(pipelines)
    fits = isinstance(schedules, list | tuple) and len(schedules) == len(pipelines)
    _require(fits, "schedule", schedules, f"a list of {len(pipelines)}, one for each pipeline")
    for pipeline in pipelines:
        _require(isinstance(pipeline, Pipeline), "pipeline", pipeline, "a tw.Pipeline")
    refuse_unshared_writes(pipelines)
    jobs = _with_gradients([job_for(pipeline) for pipeline in pipelines], gradient)
    for pipeline, job in zip(pipelines, jobs, strict=True):
        if len(job.parts()) > 1:
            require_eagers_gradient(pipeline)
    return [part for pair in zip(jobs, schedules, strict=True) for part in _scheduled(*pair)]


def _jobs_of_one(pipeline: object, schedule: object, gradient: object) -> list[Any]:
    return _jobs([pipeline], [schedule], gradient)


def _with_gradients(jobs: list[Any], gradient: object) -> Any:
    if gradient is False:
        return jobs
    names = [] if gradient is True else gradient
    is_list = isinstance(names, list | tuple) and all(isinstance(it, str) for it in names)
    fits = gradient is True or (is_list and bool(names))
    _require(fits, "gradient", gradient, "True, False or a list of the names of inputs")
    return _compiler._with_gradients(names, jobs)


def _scheduled(job: Any, given: object) -> Any:
    """Gives a job its schedule, or one for each of its parts, and returns the parts' jobs."""
    parts = job.parts()
    schedules = given if isinstance(given, list | tuple) and len(parts) > 1 else [given]
    fits = schedules is not given or len(schedules) == len(parts)
    _require(fits, "schedule", given, f"one schedule, or a list for {', '.join(parts)}")
    for n, schedule in enumerate(schedules):
        job.set_schedule(n, _schedule_from(schedule))
    return job.with_passes()


def _schedule_from(given: object) -> Schedule:
    if given is None or isinstance(given, Schedule):
        return Schedule() if given is None else given
    if isinstance(given, str) and _TARGET.fullmatch(given):
        raise BuildError(f"the second argument is the schedule. Write target={given!r}.")
    if isinstance(given, os.PathLike) or (isinstance(given, str) and _FILE.fullmatch(given)):
        return Schedule.load(given)
    _require(isinstance(given, str), "schedule", given, "a Schedule, its text or a path")
    return Schedule(str(given))


def _options(
    target: Any,
    records: Any,
    jobs: Any = None,
    *,
    require_records: bool = False,
    verbose: bool = False,
) -> Any:
    is_list = isinstance(target, Iterable) and not isinstance(target, str)
    names = [] if target is None else list(target) if is_list else [target]
    are_names = all(isinstance(name, str) and name for name in names)
    _require(are_names and (names != [] or target is None), "target", target, 'a name like "cpu"')
    _require(isinstance(records, str | os.PathLike | None), "records", records, "a path")
    _require(
        jobs is None or (isinstance(jobs, int) and 0 < jobs <= 1024), "jobs", jobs, "1 to 1024"
    )

    def note(line: str) -> None:
        if verbose:
            print(line, file=sys.stderr, flush=True)

    return _compiler._Options(
        targets=names,
        records=os.fsencode(records or ""),
        require_records=require_records,
        jobs=jobs or 0,
        command=own_command(),
        note=note,
        warn=warn,
    )
