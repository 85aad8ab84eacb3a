"""Built libraries: calling, saving and loading them."""

import copy
import json
import os
import sys
import tempfile
import warnings
from collections.abc import Mapping
from pathlib import Path
from types import FrameType
from typing import Any

from tilewright import _runtime
from tilewright._calls import Caller
from tilewright._frameworks import HOST
from tilewright.errors import ArgumentError, BuildError, Error, LoadError

_MANIFEST = "manifest.json"


class Library:
    """Compiled pipelines, from `tw.build` or `tw.load`. Many threads may call one at once."""

    def __init__(
        self,
        plan: bytes,
        name: str,
        files: dict[str, bytes],
        *,
        target: str | None = None,
        built: Any = None,
    ) -> None:
        self._plan = plan
        self._files = files
        self._built = built
        self._native = _runtime.Library(plan, name, target or "")
        self._targets: list[tuple[str, bool]] = self._native.targets
        if target is not None and target not in self.targets:
            raise LoadError(f"{self.name} has code for {', '.join(self.targets)}, not {target}.")
        self._allowed = [i for i, each in enumerate(self.targets) if target in (None, each)]
        on_host = [self._targets[i][1] for i in self._allowed]
        self._callers = [
            Caller(self._native, position, description, any(on_host), not all(on_host))
            for position, description in enumerate(self._native.pipelines)
        ]

    def __call__(
        self, /, *args: Any, out: Any = None, defer_index_errors: bool = False, **kwargs: Any
    ) -> Any:
        """Runs the pipeline on its inputs and then its scalars, by position or by name.

        Tensors are all NumPy's or all PyTorch's, in any layout. The result is a fresh tensor of
        that framework on the same device, or a tuple if there are several; `out` gives tensors to
        fill instead. An input that the pipeline updates is changed in place, and is among the
        results. On a GPU the work goes on PyTorch's current stream. No gradient is recorded.

        A pipeline that indexes by data waits for the GPU, to raise ArgumentError on a bad index.
        With `defer_index_errors`, or while a CUDA graph is captured, `check` or a later call does.
        """
        try:
            return self._only().call(args, kwargs, out, defer_index_errors)
        except Error as error:
            raise _located(error) from None

    def __getitem__(self, pipeline: str) -> "Library":
        """One pipeline of a library that has several. It shares their code and weights."""
        narrowed = copy.copy(self)
        narrowed._callers = [caller for caller in self._callers if caller.name == pipeline]
        if not narrowed._callers:
            known = ", ".join(self.pipelines)
            raise _located(ArgumentError(f"{self.name} has {known}, but no {pipeline!r}."))
        return narrowed

    def __repr__(self) -> str:
        return f"<tilewright.Library {', '.join(self.pipelines)} for {', '.join(self.targets)}>"

    def set_weights(self, /, *args: Any, **kwargs: Any) -> None:
        """Gives all the weights: by position, by name or as one mapping.

        The library keeps a copy, and repacks it as the schedule says: call this again after
        changing a weight, while no call is under way. Weights on the host serve every device.
        """
        if len(args) == 1 and isinstance(args[0], Mapping):
            kwargs = {**args[0], **kwargs}
            args = ()
        try:
            self._only().set_weights(args, kwargs)
        except Error as error:
            raise _located(error) from None

    def check(self) -> None:
        """Waits for the stream, and raises if a deferred or captured call met a bad index."""
        try:
            for caller in self._callers:
                for gpu, framework in list(caller.used.items()):
                    self._native.check(gpu, framework.stream(gpu))
        except Error as error:
            raise _located(error) from None

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Writes the plan, header, manifest, schedule, source, libNAME.so and libNAME.a.

        Without a C compiler it warns and leaves out the last two, which `tw.load` does not need.
        Weights are not saved.
        """
        path = Path(folder)
        try:
            for pipeline in self.pipelines:  # An earlier build may have had other kernels.
                for file in _source_files(path, pipeline):
                    file.unlink(missing_ok=True)
            for name, content in self._files.items():
                _write_atomically(path / name, content)
            _write_atomically(path / f"{self.name}.plan", self._plan)
            self._link_into(path)
        except OSError as error:
            raise _located(BuildError(f"cannot save to {path}: {error.strerror}.")) from None

    @property
    def name(self) -> str:
        return str(self._native.name)

    @property
    def pipelines(self) -> list[str]:
        return [caller.name for caller in self._callers]

    @property
    def targets(self) -> list[str]:
        return [name for name, _ in self._targets]

    @property
    def launches(self) -> int:
        """How many kernels one call launches, at the sizes that the pipeline was tuned for.

        Of several targets, this is for the one that runs on this machine's GPU, else on its CPU.
        """
        try:
            return int(self._native.launches(self._only().position, self._usual_target()))
        except Error as error:
            raise _located(error) from None

    @property
    def schedule(self) -> str:
        """The schedule that was compiled, in the form that `tw.build` takes."""
        try:
            return self._files.get(f"{self._only().name}.schedule", b"").decode()
        except Error as error:
            raise _located(error) from None

    @property
    def source(self) -> str:
        """Every generated kernel: CUDA C++, or for the CPU its loop nest."""
        folders = tuple(f"source/{name}/" for name in self.pipelines)
        return "\n".join(
            f"// {name}\n{content.decode()}"
            for name, content in self._files.items()
            if name.startswith(folders)
        )

    @property
    def manifest(self) -> dict[str, Any]:
        """The signatures, the targets, and each GPU kernel's registers, spills and warnings."""
        try:
            return dict(json.loads(self._files[_MANIFEST]))
        except (KeyError, ValueError):
            raise _located(LoadError(f"{self.name} has no readable {_MANIFEST}.")) from None

    def _only(self) -> Caller:
        if len(self._callers) > 1:
            raise ArgumentError(
                f"{self.name} has several pipelines ({', '.join(self.pipelines)}). "
                f"Pick one, as in lib[{self._callers[0].name!r}]."
            )
        return self._callers[0]

    def _link_into(self, folder: Path) -> None:
        for library in {f"lib{self.name}.so", f"lib{self.name}.a"} - self._files.keys():
            (folder / library).unlink(missing_ok=True)  # It is of an earlier build.
        if self._built is None or not self._built.has_native_target:
            return
        try:
            self._built.save_c_libraries(os.fsencode(folder))
        except BuildError as error:
            warnings.warn(f"{error} All that tw.load needs was saved.", stacklevel=3)

    def _usual_target(self) -> int:
        for gpu in (0, HOST) if len(self._allowed) > 1 else ():
            try:
                return int(self._native.target_on(gpu))
            except LoadError:
                continue
        return self._allowed[0]


def from_built(built: Any) -> Library:
    """The library for what the compiler made."""
    contents = {name: text.encode() for name, text in built.files.items()}
    return Library(built.plan, "the new library", contents, built=built)


def load(folder: str | os.PathLike[str], *, target: str | None = None) -> Library:
    """Loads what `Library.save` or `tilewright build` wrote. It needs no compiler.

    `folder` may also be the path of a .plan file. Each call runs the library's best target for the
    tensors' device, unless `target` names the only one to use. Raises LoadError.
    """
    try:
        path = _find_plan(Path(folder))
        return Library(path.read_bytes(), str(path), _read_beside(path), target=target)
    except OSError as error:
        raise _located(LoadError(f"cannot read {error.filename}: {error.strerror}.")) from None
    except Error as error:
        raise _located(error) from None


def _find_plan(path: Path) -> Path:
    if path.is_file():
        return path
    plans = sorted(file for file in path.iterdir() if file.suffix == ".plan")
    if not plans:
        raise LoadError(f"{path} has no .plan file. Give the folder that a build or save wrote.")
    if len(plans) > 1:
        names = ", ".join(plan.name for plan in plans)
        raise LoadError(f"{path} holds several libraries ({names}). Give the path of one plan.")
    return plans[0]


def _source_files(folder: Path, pipeline: str) -> list[Path]:
    files = folder.glob(f"source/{pipeline}/*/*")
    return sorted(file for file in files if file.suffix in (".cu", ".stmt"))


def _read_beside(plan: Path) -> dict[str, bytes]:
    """Reads now, because the folder may be gone by the time that the library is saved again."""
    folder, name = plan.parent, plan.stem
    paths = [folder / file for file in (_MANIFEST, f"{name}.h", f"lib{name}.so", f"lib{name}.a")]
    paths += [*folder.glob("*.schedule"), *_source_files(folder, "*")]
    return {p.relative_to(folder).as_posix(): p.read_bytes() for p in paths if p.is_file()}


def _write_atomically(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        draft = Path(scratch) / path.name
        draft.write_bytes(content)
        draft.replace(path)


def _located(error: Error) -> Error:
    """The same error, starting from the nearest line outside this package."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and frame.f_globals.get("__package__") == __package__:
        frame = frame.f_back
    if frame is None:
        return error
    return type(error)(f"{frame.f_code.co_filename}:{frame.f_lineno}: {error}")
