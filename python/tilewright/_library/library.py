"""Built libraries: calling, saving and loading them."""

import json
import os
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from tilewright import _runtime
from tilewright._errors.mistakes import brief, path_from, public, warn
from tilewright._errors.refusals import (
    AS_A_CONTAINER,
    explain_reads,
    explain_writes,
    refuse,
    refuse_pickling,
)
from tilewright._library import weights
from tilewright._library.calls import Caller
from tilewright._library.frameworks import meet_pytorch
from tilewright._library.trainer import Trainer, callers_of
from tilewright.errors import ArgumentError, BuildError, LoadError, SignatureError

_MANIFEST = "manifest.json"
_MANIFEST_VERSION = 1
_HOST = -1
_BEGIN, _END = "begin\n", "\nend\n"  # These lines enclose a schedule in a file.


class Library(_runtime.Callable):
    """Compiled pipelines, from `tw.build` or `tw.load`. Many threads may call one at once.

    A call takes the inputs and then the scalars, by position or by name, or else the arguments of
    the model that was imported. Tensors are all NumPy's, all PyTorch's or all of one other
    framework with DLPack, in any layout. The result is a fresh tensor of that framework on the same
    device, or a tuple if there are several; `out` gives tensors to fill instead. An input that the
    pipeline updates is changed in place, and is among the results. On a GPU the work goes on
    PyTorch's or CuPy's current stream.

    If the pipeline was built with its gradient, `backward` through its results runs its backward
    pass. Otherwise `backward` raises.

    A pipeline that indexes by data waits for the GPU, to raise ArgumentError on a bad index. With
    `defer_index_errors=True`, or while a CUDA graph is captured, it does not wait, and `check` or
    a later call raises the error.
    """

    def _open(
        self,
        native: Any,
        files: dict[str, bytes],
        *,
        plan: bytes = b"",
        target: str | None = None,
        built: Any = None,
    ) -> None:
        """A loaded library passes its stored `plan`, and a new one the compiler's `built`."""
        meet_pytorch()
        self._plan = plan
        self._files = files
        self._built = built
        self._native = native
        self._targets: list[tuple[str, bool]] = self._native.targets
        if target is not None and target not in self.targets:
            raise LoadError(f"{self.name} has code for {', '.join(self.targets)}, not {target}.")
        self._allowed = [i for i, each in enumerate(self.targets) if target in (None, each)]
        on_host = [self._targets[i][1] for i in self._allowed]
        self._all_callers = callers_of(native, stages_arrays=not any(on_host))
        self._serve(self._all_callers)

    if TYPE_CHECKING:

        def __call__(
            self, /, *args: Any, out: Any = None, defer_index_errors: bool = False, **kwargs: Any
        ) -> Any: ...

    @public
    def _call(self, /, *args: Any, **kwargs: Any) -> Any:
        """The slow path, which the base class calls if it cannot take the arguments as they are."""
        importer = sys.modules.get("tilewright._torch.capture.tracing")
        if importer is not None and importer.is_tracing():
            return importer.call_in_trace(self, args, kwargs)
        call = _hidden_from_dynamo() if "torch._dynamo" in sys.modules else Caller.call
        return call(self._only(), args, kwargs)

    def _serve(self, callers: list[Caller]) -> None:
        self._callers = callers
        self._entries = [caller for caller in callers if not caller.is_pass] or callers
        """The pipelines that a call may mean. A pass is one only once it is picked by name."""
        first, *others = self._entries
        self._direct = first.native if not others and first.is_plain else None
        self._unless = first.wants_gradients if self._direct else None

    def _narrowed(self, callers: list[Caller]) -> "Library":
        narrowed = _blank_library()
        vars(narrowed).update(vars(self))
        narrowed._serve(callers)
        return narrowed

    def __copy__(self) -> "Library":
        return self._narrowed(self._callers)

    @public
    def __getitem__(self, pipeline: str) -> "Library":
        """One pipeline of a library that has several. It shares their code, weights and state."""
        if not isinstance(pipeline, str):
            given = brief(pipeline)
            raise SignatureError(
                f"lib[...] takes a pipeline's name, not {given}. Call it as lib(x)."
            )
        callers = [caller for caller in self._callers if caller.name == pipeline]
        if not callers:
            known = ", ".join(self.pipelines)
            raise ArgumentError(f"{self.name} has {known}, but no {brief(pipeline)}.")
        if isinstance(picked := callers[0], Trainer):
            callers += [picked.derivative.forward, picked.derivative.backward]
        return self._narrowed(callers)

    def __repr__(self) -> str:
        return f"<tilewright.Library {', '.join(self.pipelines)} for {', '.join(self.targets)}>"

    @public
    def bind(self, model: Any) -> "Library":
        """Makes a library that was imported with grad=True train `model`, and returns the library.

        `model` is a module like the one that was imported. A function or a method that refers to
        one does too. A library from `tw.build` starts bound to the imported model, and one from
        `tw.load` to none. Raises ArgumentError if the model does not match.
        """
        bindings = [caller.binding for caller in self._callers if caller.binding]
        if not bindings:
            raise ArgumentError(
                f"{self.name} was not imported with grad=True, so it reads no module. Give it new "
                "weights with set_weights."
            )
        for binding, roots in [(it, it.roots_in(model)) for it in bindings]:
            binding.bind(model, roots)
        return self

    @public
    def set_weights(self, /, *args: Any, **kwargs: Any) -> None:
        """Gives all the weights: by position, by name or as one mapping, such as a state_dict.

        The library keeps a copy, which serves every device, and folds and repacks it as the
        schedule says. So call this again after changing a weight. State, such as a KV cache, is
        reset unless the mapping has values for it. With `strict=False` the mapping may have keys
        that the model lacks and tied weights that differ, and may omit weights that are set.
        """
        callers = self._of_one_module()
        if weights.set_weights(callers, args, kwargs):
            for caller in self._all_callers:
                if caller.keeper is callers[0].keeper:
                    weights.watch_gradients(caller)
        self._serve(self._callers)

    @public
    def load_weights(self, path: str | os.PathLike[str], *, strict: bool = True) -> None:
        """Like `set_weights`, from a safetensors file, an index of shards, or their folder."""
        if not isinstance(path, str | os.PathLike):
            raise ArgumentError(f"path is a {type(path).__name__}. Give those to set_weights.")
        weights.load_weights(self._of_one_module(), path_from(path, "path"), strict)

    @public
    def reset_state(self) -> None:
        """Resets the buffers that the model updates, such as a KV cache, to their first values."""
        for keeper in self._keepers():
            keeper.reset_state()

    @public
    def check(self) -> None:
        """Waits for the stream, and raises if a deferred or captured call met a bad index."""
        for keeper in self._keepers():
            keeper.check()

    @public
    def save(self, folder: str | os.PathLike[str]) -> None:
        """Writes the plan, weights, header, manifest, schedule, source, libNAME.so and libNAME.a.

        It replaces the folder's library of this name whole or not at all, and never overwrites a
        file that Tilewright did not write. Without a C compiler it warns and leaves out the last
        two files, which `tw.load` does not need.
        """
        path = path_from(folder, "folder")
        plan, files, inputs = self._plan, self._files, []
        if self._built is not None:
            plan, inputs = self._built.plan_to_store(), self._built.inputs()
            files = files | self._c_libraries()
        try:
            encoded = {os.fsencode(name): content for name, content in files.items()}
            self._native.save(os.fsencode(path), plan, encoded, inputs)
        except LoadError as error:
            raise BuildError(str(error)) from None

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
    @public
    def launches(self) -> int:
        """How many kernels one call launches, at the sizes that the pipeline was tuned for.

        Of several targets, this is for the one that runs on this machine's GPU, else on its CPU.
        """
        return int(self._native.launches(self._only().position, self._usual_target()))

    @property
    @public
    def schedule(self) -> str:
        """The schedule that was compiled, in the form that `tw.build` takes."""
        name = self._native.pipelines[self._only().position]
        text = self._files.get(f"{name}.schedule", b"").decode(errors="replace")
        # Strip the file's `begin` and `end` lines, so that a user can reuse any part of the text.
        if text.startswith(_BEGIN) and text.endswith(_END):
            return text[len(_BEGIN) : -len(_END)]
        return text

    @property
    def source(self) -> str:
        """Every generated kernel: CUDA C++, or for the CPU its loop nest."""
        folders = tuple(f"source/{name}/" for name in self.pipelines)
        return "\n".join(
            f"// {name}\n{content.decode(errors='replace')}"
            for name, content in self._files.items()
            if name.startswith(folders)
        )

    @property
    @public
    def manifest(self) -> dict[str, Any]:
        """The signatures, the targets, and each GPU kernel's registers, spills and warnings."""
        try:
            manifest = dict(json.loads(self._files[_MANIFEST]))
            if (manifest["version"], manifest["name"]) == (_MANIFEST_VERSION, self.name):
                return manifest
        except (KeyError, TypeError, ValueError, RecursionError):
            pass
        raise LoadError(f"the {_MANIFEST} of {self.name} is missing, damaged or newer.")

    def _only(self) -> Caller:
        if len(self._entries) > 1:
            names = [caller.name for caller in self._entries]
            raise ArgumentError(
                f"{self.name} has several pipelines ({', '.join(names)}). "
                f"Pick one, as in lib[{names[0]!r}]."
            )
        return self._entries[0]

    def _keepers(self) -> list[Any]:
        return list(dict.fromkeys(caller.keeper for caller in self._callers))

    def _of_one_module(self) -> list[Caller]:
        """Returns the pipelines that new weights are for, which must all share one module."""
        callers = [caller for caller in self._entries if caller.keeper.takes_files]
        if not callers and any(caller.binding for caller in self._entries):
            raise ArgumentError(
                f"{self.name} holds no weights, but reads those of its module. Use the module's "
                "load_state_dict, or bind the library to another module."
            )
        return callers if len({caller.keeper for caller in callers}) == 1 else [self._only()]

    def _c_libraries(self) -> dict[str, bytes]:
        try:
            return dict(self._built.c_libraries())
        except BuildError as error:
            if "cannot run '" not in str(error):
                raise  # The tools are there and have failed, as on a full disk.
            warn(f"{error} Only what tw.load needs is saved.")
            return {}

    def _usual_target(self) -> int:
        for gpu in (0, _HOST) if len(self._allowed) > 1 else ():
            try:
                return int(self._native.target_on(gpu))
            except LoadError:
                continue
        return self._allowed[0]


_hidden_call: Any = None


def _hidden_from_dynamo() -> Any:
    """Inside a compiled function, Dynamo would try to compile each function of the slow path. It
    would warn of a functools.cache here.
    """
    global _hidden_call
    if _hidden_call is None:
        _hidden_call = sys.modules["torch"].compiler.disable(Caller.call)
    return _hidden_call


def _advice_on(library: Library, name: str) -> str:
    is_of_a_module = name in ("forward", "run", "eval", "to", "cuda", "cpu")
    return "Call it as lib(x): it runs where its tensors are." if is_of_a_module else ""


explain_reads(Library, _advice_on)
explain_writes(Library)
refuse(Library, AS_A_CONTAINER, "is no list. Its pipelines are in lib.pipelines.", "a library")
refuse_pickling(Library, "Use lib.save(folder), and then tw.load(folder).", "a library")
# The base class must be constructed before it is called, so not even __new__ may give one.
refuse(Library, ["new"], "is not made directly. Use tw.build or tw.load.", "Library")


def _blank_library() -> Library:
    library = _runtime.Callable.__new__(Library)
    _runtime.Callable.__init__(library)
    return library


def from_built(built: Any, pipelines: Any) -> Library:
    """Wraps the compiler's result for a pipeline, or for a list of them, in a Library."""
    library = _blank_library()
    native = _runtime.Library.from_built(built.plan(), built.weights())
    library._open(native, built.files(), built=built)
    sources = pipelines if isinstance(pipelines, Sequence) else [pipelines]
    for caller, pipeline in zip(library._entries, sources, strict=True):
        caller.source = pipeline
        if (model := getattr(pipeline, "_model", None)) and model.is_trainable:
            weights.watch_gradients(caller)
        if caller.binding and model and model.call:
            imported = model.call.subject.model
            caller.binding.bind(imported, caller.binding.roots_in(imported))
    weights.refuse_shared_views(library._entries)
    library._serve(library._callers)
    return library


@public
def load(folder: str | os.PathLike[str], *, target: str | None = None) -> Library:
    """Loads what `Library.save` or `tilewright build` wrote, weights too. It needs no compiler.

    `folder` may also be the path of a .plan file. Each call runs the library's best target for the
    tensors' device, unless `target` names the only one to use. Raises LoadError.
    """
    if not isinstance(target, str | None):
        raise ArgumentError(f"target is {brief(target)}, but must be one name, such as 'cpu'.")
    path = os.fsencode(path_from(folder, "folder"))
    native, plan, files = _runtime.Library.load(path, target or "")
    library = _blank_library()
    named = {os.fsdecode(name): content for name, content in files.items()}
    library._open(native, named, plan=plan, target=target)
    return library
