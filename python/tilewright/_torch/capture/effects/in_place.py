"""The tensors that a traced call changes in place."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from tilewright._tensor.origins import Origin
from tilewright._torch.capture.effects.numbering import storages_of, written_by
from tilewright._torch.capture.effects.snapshot import Place, Snapshot
from tilewright._torch.capture.memory import Elements, overlaps_itself, storage_of
from tilewright._torch.capture.subject import Subject
from tilewright._torch.capture.tracing import Watcher
from tilewright._torch.origins import origin_of

aten = torch.ops.aten


class InPlace:
    def __init__(self, subject: Subject, watcher: Watcher) -> None:
        """Raises AlgorithmError if the call changes the shape or the storage of a given tensor."""
        self._held, self._watcher = subject.holdings.tensors, watcher
        self._lines: dict[int, Origin] = {}
        """The first line that changes each storage."""
        for node in filter(written_by, watcher.graph.nodes):
            line, operands = origin_of(node, subject.origin), written_by(node)
            if not _changes_the_view(node.target):
                for storage in (it for operand in operands for it in storages_of(operand)):
                    self._lines.setdefault(storage, line)
            elif operands[0].op != "call_function" and node.target is not aten.detach_.default:
                raise line.error(
                    f"{node.target.overloadpacket.__name__} changes the shape or the storage of an "
                    "argument or a weight. Take a view, or use copy_."
                )
        storages = enumerate(map(storage_of, watcher.stand_ins))
        self.held = {n: self._lines[storage] for n, storage in storages if storage in self._lines}
        """For each held tensor that is changed in place, by its position, the first line that does
        so.
        """

    def unheld(self, snapshot: Snapshot) -> list[Tensor]:
        """The real tensors with no stand-in that are changed, or share memory with one that is."""
        changed = [*(self._held[n].tensor for n in self.held), *self._constants(snapshot)]
        written = list(map(Elements, changed))
        unheld = self._watcher.unheld.values() if written else ()
        return [it for it in unheld if any(map(Elements(it).overlap, written))]

    def refuse_overlaps(self, carried: list[Tensor], arrays: list[Place]) -> None:
        """Refuses a write that eager would see through another tensor or one of `arrays`, since the
        library keeps each tensor in memory of its own. `carried` are the new values of the state.
        """
        live = {*self._watcher.used, *map(id, carried)}
        pairs = zip(self._held, self._watcher.stand_ins, strict=True)
        read = [(it, Elements(it.tensor)) for it, its in pairs if self.held and id(its) in live]
        for n, line in self.held.items():
            held = self._held[n]
            if self._watcher.stand_ins[n].shape != held.tensor.shape:
                raise line.error(f"out= resizes {held.name}. Give it the shape of the result.")
            written = Elements(held.tensor)
            others = [it.name for it, its in read if it is not held and written.overlap(its)]
            others += [it.path for it in arrays if written.overlap(Elements(it.holder))]
            others += ["itself"] * overlaps_itself(held.tensor)
            if others:
                raise line.error(
                    f"the model changes {held.name} in place, which shares memory with "
                    f"{others[0]}. Hold one tensor and take its views in the call, or clone each."
                )

    def _constants(self, snapshot: Snapshot) -> list[Tensor]:
        """The graph's constants that are changed in place. A tensor that is not held becomes such a
        constant. One made from a NumPy array is a copy, so a write to it is refused.
        """
        arrays = [it for it in snapshot.places.values() if type(it.holder) is np.ndarray]
        found = []
        for node in self._watcher.graph.find_nodes(op="get_attr"):
            constant = getattr(self._watcher.root, node.target, None)
            views = [it for it in node.users if getattr(it.target, "is_view", False)]
            copies = [it for it in node.users if it.target is aten.lift_fresh_copy.default]
            storages = (it for each in (node, *views, *copies) for it in storages_of(each))
            if line := next((self._lines[it] for it in storages if it in self._lines), None):
                for place in arrays if copies else ():
                    if Elements(constant).overlap(Elements(place.holder)):
                        raise line.error(
                            f"the model changes the array {place.path} in place. Use a tensor."
                        )
                found.append(constant)
        return found


def _changes_the_view(op: Any) -> bool:
    return torch.Tag.inplace_view in op.tags or op.overloadpacket is aten.set_
