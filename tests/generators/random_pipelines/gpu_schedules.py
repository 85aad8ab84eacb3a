"""Random schedules for a GPU, meant to be legal and to fit."""

import math

from .cases import Case, needs
from .graph import Node
from .placing import Placed, Scheduler, Site, Spans, volume, whole

MOST_IN_TILE = 4096
MOST_IN_PRODUCT = 128 * 128
MOST_IN_STEP = 8192  # The most elements in a tile, counting its reduced dimensions.
FACTOR_BYTES = {"i8": 1, "f16": 2, "bf16": 2, "tf32": 4}


class GpuScheduler(Scheduler):
    def __init__(self, case: Case, seed: str, capability: int) -> None:
        super().__init__(case, seed)
        self.capability = capability
        self.tensor_types = ("f16", "i8") if capability == 75 else tuple(FACTOR_BYTES)
        self.matrix_roots: set[Node] = set()
        # For the Func at the root of each kernel: its split sizes, its block axes and its tile's
        # extents.
        self.grids: dict[Node, tuple[Spans, list[str], Spans]] = {}
        self.persistent: set[Node] = set()
        self.specialised: set[Node] = set()

    def draw(self) -> str:
        self.repack_weights()
        for node in reversed(self.case.funcs):
            self._place(node)
        self.specialize()
        return self.text()

    def _place(self, node: Node) -> None:
        if self.may_inline(node) and self.chance(0.65):
            return
        most = MOST_IN_PRODUCT if node.factor_type in self.tensor_types else MOST_IN_TILE
        sites = [each for each in self.sites_for(node) if volume(each[1]) <= most]
        if sites and self.chance(0.85):
            site, spans = self.random.choice(sites)
            placed = self.place_at(node, site)
            if volume(spans) <= MOST_IN_TILE and self.chance(0.15):
                self.add(node, "store_in", "shared")
            if node.axes and not node.factor_type and self.chance(0.1):
                name = self.random.choice(list(node.axes))
                if spans[name] >= 8:
                    self.add(node, "split", name, self.random.choice([3, 4, 8]))
        elif self._joins_a_kernel(node):
            return
        elif (
            "k" in node.reduced and not any(r.node.is_func for r in node.reads) and self.chance(0.1)
        ):
            self.add(node, "split", "k", self.random.choice([16, 24, 64]))
            # The autoscheduler places both Funcs that rfactor leaves.
            self.add(node, "rfactor", "k.outer")
            self.placed[node] = Placed([], [])
            return
        else:
            placed, spans = self._start_kernel(node)
        if node.reduced:
            self._reduce(node, placed, spans)

    def _joins_a_kernel(self, node: Node) -> bool:
        """Tries to fuse `node` with an independent Func of equal shape, using compute_with."""
        for other, (splits, outer, tile) in self.grids.items():
            is_related = needs(other, node) or needs(node, other)
            if is_related or node.reduced or list(other.shape) != list(node.shape):
                continue
            for name, extent in splits.items():
                self.add(node, "split", name, extent)
            loops = outer + [f"{name}.inner" if name in splits else name for name in tile]
            self.add(node, "reorder", *dict.fromkeys(loops))
            self.add(node, "compute_with", other.name, outer[-1])
            self.placed[node] = Placed([], [])
            del self.grids[other]
            return True
        return False

    def _leads_to_product(self, node: Node) -> bool:
        return node.factor_type is not None or any(
            self._leads_to_product(read.node)
            for read in node.reads
            if read.node.shape == node.shape
        )

    def _tile_of(self, node: Node) -> Spans:
        names = list(node.axes)
        if len(names) > 1 and self._leads_to_product(node) and self.chance(0.9):
            self.matrix_roots.add(node)
            rows = self.random.choice([16, 32, 48, 64, 64, 64, 128, 128])
            columns = self.random.choice([8, 16, 24, 32, 64, 64, 96, 128])
            return dict.fromkeys(names[:-2], 1) | dict(
                zip(names[-2:], (rows, columns), strict=True)
            )
        room, tile = MOST_IN_TILE // self.random.choice([1, 4, 16]), {}
        for name in reversed(names):
            bound = node.axes[name].bound
            choices = [1, 1, 2, 3, 4, 5, 8, 16, 24, 32, 64, 100, 128, 256, bound, bound, bound]
            tile[name] = self.random.choice([n for n in choices if n <= min(room, 4 * bound)])
            room //= tile[name]
        return {name: tile[name] for name in names}

    def _start_kernel(self, node: Node) -> tuple[Placed, Spans]:
        placed = self.placed[node] = Placed([], [])
        if node not in self.case.results and len(node.axes) > 1 and self.chance(0.2):
            self.add(node, "reorder_storage", *self.shuffled(list(node.axes)))
        if len(node.axes) > 1 and not self._leads_to_product(node) and self.chance(0.1):
            return placed, self._start_flat_kernel(node)
        tile = self._tile_of(node)
        outer, inner = [], {}
        for name, extent in tile.items():
            if extent == 1:
                outer.append(name)
            elif extent == node.axes[name].bound and self.chance(0.8):
                inner[name] = extent
            else:
                self.add(node, "split", name, extent)
                outer.append(f"{name}.outer")
                inner[f"{name}.inner"] = extent
        outer = self.shuffled(outer) if self.chance(0.3) else outer
        loop = outer.pop() if outer and "." in outer[-1] and self.chance(0.15) else None
        self.add(node, "gpu_blocks", *outer)
        if outer and not loop and volume(tile) <= MOST_IN_TILE:
            splits = {name: n for name, n in tile.items() if f"{name}.inner" in inner}
            self.grids[node] = (splits, outer, tile)
        in_block = (
            tile | whole(node.reduced) | (whole({loop[0]: node.axes[loop[0]]}) if loop else {})
        )
        placed.sites.append(Site(node, outer[-1] if outer else "block", in_block))
        if loop:
            placed.sites.append(Site(node, loop, tile | whole(node.reduced)))
        if outer and self.chance(0.5 if node in self.matrix_roots else 0.25):
            self.persistent.add(node)
            self.add(node, "persistent", self.random.choice([1, 2, 3]))
        if (
            outer
            and self.capability in (90, 100)
            and self.chance(0.3 if node in self.matrix_roots else 0.1)
        ):
            self.add(node, "cluster", self.random.choice(outer), 2)
        elif node not in self.matrix_roots and not node.factor_type:
            self._constrain(node, inner)
        elif inner and self.chance(0.1):
            self.add(node, "warps", self.random.choice(list(inner)), self.random.choice([2, 4]))
        return placed, tile

    def _start_flat_kernel(self, node: Node) -> Spans:
        extent = self.random.choice([32, 100, 256, 1024])
        self.add(node, "fuse", *node.axes, "into=flat")
        self.add(node, "split", "flat", extent)
        self.add(node, "gpu_blocks", "flat.outer")
        self.placed[node].sites.append(Site(node, "flat.outer", whole(node.axes | node.reduced)))
        return {"flat": extent}

    def _constrain(self, node: Node, dims: Spans) -> None:
        if not dims or self.chance(0.5):
            return
        name, extent = self.random.choice(list(dims.items()))
        verbs = [("vectorize", [2, 4, 8]), ("gpu_threads", [7, 8, 32, 64]), ("warps", [2, 3, 4])]
        verb, counts = self.random.choice(
            verbs + [("cluster", [2, 4])] * (self.capability in (90, 100))
        )
        if counts := [n for n in counts if extent % n == 0]:
            self.add(node, verb, name, self.random.choice(counts))

    def _reduce(self, node: Node, placed: Placed, tile: Spans) -> None:
        extents = list(tile.values())
        sides = [*extents[-2:], *(size.bound for size in node.shape[-2:])]
        is_matrix = len(extents) > 1 and min(sides) > 1 and math.prod(extents[:-2]) == 1
        root = placed.outside[0].func if placed.outside else node
        on_tensor_cores = (
            node.factor_type in self.tensor_types
            and is_matrix
            and root in self.matrix_roots
            and self.chance(0.9)
        )
        if on_tensor_cores:
            loop = self._multiply(node, placed, tile, root)
        else:
            loop = self._split_reduction(node, placed, tile)
        if loop and loop[0] == "r" and node.reduced["r"].bound <= 4 and self.chance(0.3):
            self.add(node, "unroll", loop)
        if loop and self.chance(0.85 if on_tensor_cores else 0.3):
            self._stage(node, loop, root, is_large=on_tensor_cores)

    def _multiply(self, node: Node, placed: Placed, tile: Spans, root: Node) -> str:
        step = self.random.choice([32, 64, 64, 128, 128]) // FACTOR_BYTES[node.factor_type or ""]
        inside = tile | whole(node.reduced)
        axis = "k"
        if "r" in node.reduced and self.chance(0.4):
            axis = "both"
            self.add(node, "fuse", "r", "k", "into=both")
        else:
            inside["k"] = step
            if "r" in node.reduced:
                self.add(node, "split", "r", 1)
                inside["r"] = 1
        self.add(node, "split", axis, step)
        self.add(node, "tensorize", *["mma"] * self.chance(0.1))
        placed.sites.append(Site(node, f"{axis}.outer", inside))
        return f"{axis}.outer"

    def _split_reduction(self, node: Node, placed: Placed, tile: Spans) -> str | None:
        room = max(1, (MOST_IN_STEP // 4 if placed.outside else MOST_IN_STEP) // volume(tile))
        inside, loops, dims = dict(tile), [], {}
        for name, size in reversed(node.reduced.items()):
            if size.bound <= room and self.chance(0.5):
                inside[name] = dims[name] = size.bound
            else:
                choices = [
                    n for n in (1, 2, 4, 7, 8, 16, 32, 64, 256) if n <= min(room, 4 * size.bound)
                ]
                inside[name] = dims[f"{name}.inner"] = self.random.choice(choices[-5:])
                self.add(node, "split", name, inside[name])
                loops.append(f"{name}.outer")
            room = max(1, room // inside[name])
        if not placed.outside and "flat" not in tile and len(self.steps[node.name]) < 4:
            self._constrain(node, dims)
        if not loops:
            return None
        if "flat" in tile:
            inside |= whole(node.axes)
        placed.sites.append(Site(node, loops[0], {k: v for k, v in inside.items() if k != "flat"}))
        return loops[0]

    def _stage(self, node: Node, loop: str, root: Node, *, is_large: bool) -> None:
        depth = self.random.choice([1, 2, 2, 3] if is_large and self.capability > 75 else [1, 2])
        for operand in self.operands(node):
            if not operand.is_func and node.factor_type and self.chance(0.08):
                self.add(node, "stage", operand.name, "root")
            if self.chance(0.9):
                self.add(node, "stage", operand.name, loop, f"depth={depth}")
        may_specialise = self.capability >= 90 and root not in self.specialised
        if (
            may_specialise
            and "depth" in self.steps[node.name][-1]
            and self.chance(0.6 if is_large else 0.15)
        ):
            self.specialised.add(root)
            consumers = self.random.choice([1, 1, 2, 2])
            pingpong = consumers == 2 and root in self.persistent and self.chance(0.6)
            self.add(root, "warp_specialize", consumers, str(pingpong).lower())
