"""Tuning pipelines of several kernels: identical kernels, the report, and executors."""

import json
import os
import signal
from concurrent.futures import Future, ThreadPoolExecutor
from html.parser import HTMLParser
from pathlib import Path
from typing import Any

import numpy as np
import planted
import pytest
from processes import wait_until

import tilewright as tw


def layers(widths: list[int], name: str = "layers") -> Any:
    """Returns matmuls with ReLUs between them. Layers of equal widths have identical kernels."""
    x = value = tw.Input("x", tw.f32, [8, widths[0]])
    weights = []
    for n, (ins, outs) in enumerate(zip(widths, widths[1:], strict=False)):  # noqa: RUF007
        w, h = tw.Input(f"w{n}", tw.f32, [ins, outs]), tw.Func(f"h{n}")
        i, j, k = tw.Axis("i", 8), tw.Axis("j", outs), tw.Axis("k", ins)
        h[i, j] = tw.maximum(tw.sum(k, value[i, k] * w[k, j]), 0)
        value = h
        weights.append(w)
    return tw.Pipeline(name, [x, *weights], [value])


def check(widths: list[int], library: Any) -> None:
    random = np.random.default_rng(0)
    want = x = random.normal(size=(8, widths[0])).astype(np.float32)
    weights = [random.normal(size=widths[n : n + 2]) / 4 for n in range(len(widths) - 1)]
    for w in weights:
        want = np.maximum(want @ w, 0)
    got = library(x, *(w.astype(np.float32) for w in weights))
    np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-4)


def kernels_in(file: Path) -> set[str]:
    return {json.loads(line)["content"] for line in file.read_text().splitlines()}


def tune_until_recorded(pipeline: Any, file: Path, **options: Any) -> Any:
    """Repeats tuning with a budget so small that each run measures only one kernel."""
    for _ in range(8):
        tuned = tw.tune(pipeline, target="cpu", budget=0.01, records=file, **options)
        try:
            tw.build(pipeline, target="cpu", records=file, require_records=True)
        except tw.BuildError:
            continue
        return tuned
    raise AssertionError("the runs did not get on")


@pytest.mark.filterwarnings("ignore:.*were not measured")
def test_equal_kernels_are_tuned_once(tmp_path: Path, capsys: Any) -> None:
    widths, file = [16] * 9, tmp_path / "records.jsonl"
    tuned = tune_until_recorded(layers(widths), file, verbose=True)
    assert len(kernels_in(file)) <= 2
    assert ", the sum of 8 kernels: " in capsys.readouterr().err
    library = tw.build(layers(widths), target="cpu", records=file)
    assert tw.Schedule(library.schedule) == tuned
    check(widths, library)
    tw.build(layers([16] * 4, "shorter"), target="cpu", records=file, require_records=True)


def test_the_costliest_kernel_comes_first(tmp_path: Path) -> None:
    file = tmp_path / "records.jsonl"
    with pytest.warns(UserWarning, match="2 of 3 kernels were not measured"):
        tw.tune(layers([8, 256, 512, 8]), target="cpu", budget=0.01, jobs=1, records=file)
    assert "f32[256, 512]" in json.loads(file.read_text().splitlines()[0])["sizes"]


class Page(HTMLParser):
    def __init__(self, file: Path) -> None:
        super().__init__()
        self.tags: list[str] = []
        self.links: list[str] = []
        self.text = ""
        self.feed(file.read_text())

    def handle_starttag(self, tag: str, attrs: Any) -> None:
        self.tags.append(tag)
        self.links += [value for name, value in attrs if name in ("href", "src")]

    def handle_data(self, data: str) -> None:
        self.text += data


def test_the_report_stands_alone_and_holds_text_as_text(tmp_path: Path) -> None:
    file, report = tmp_path / "records.jsonl", tmp_path / "report.html"
    tuned = tw.tune(layers([8, 8]), target="cpu", budget=0.01, records=file)
    record = json.loads(file.read_text().splitlines()[-1])
    markup = '<script src="x">&amp;</script>'
    record["trials"]["00000000"] = record["device"] = record["sizes"] = markup
    file.write_text(json.dumps(record))
    with pytest.warns(UserWarning, match="measured nothing"):
        tw.tune(layers([8, 8]), target="cpu", budget=0, records=file, report=report)
    page = Page(report)
    assert page.tags.count("svg") == 2
    assert "script" not in page.tags
    assert all(link.startswith("#") for link in page.links)
    assert page.text.count(markup) == 3
    assert str(tuned) in page.text


WIDTHS = [8, 16, 24, 32]


@pytest.mark.filterwarnings("error")
def test_an_executor_gets_each_kernel(tmp_path: Path) -> None:
    file = tmp_path / "records.jsonl"
    with ThreadPoolExecutor(2) as pool:
        tuned = tw.tune(layers(WIDTHS), target="cpu", budget=0.01, records=file, executor=pool)
    assert len(kernels_in(file)) == 3
    library = tw.build(layers(WIDTHS), target="cpu", records=file, require_records=True)
    assert tw.Schedule(library.schedule) == tuned


class Lossy(ThreadPoolExecutor):
    def __init__(self, lost: str) -> None:
        super().__init__(1)
        self.lost = lost

    def submit(self, function: Any, /, *arguments: Any) -> Any:  # type: ignore[override]
        if self.lost not in json.loads(arguments[0])["title"]:
            return super().submit(function, *arguments)
        future: Future[str] = Future()
        future.set_exception(OSError("the node is down"))
        return future


def test_a_lost_kernel_costs_only_itself() -> None:
    with Lossy("h1") as pool, pytest.warns(UserWarning) as warned:
        tuned = tw.tune(layers([8, 16, 24]), target="cpu", budget=0.01, executor=pool)
    assert "layers_h1 for cpu: the executor lost it: OSError" in str(warned[0].message)
    check([8, 16, 24], tw.build(layers([8, 16, 24]), tuned, target="cpu"))
    with Lossy("layers") as pool, pytest.raises(tw.BuildError, match="the node is down"):
        tw.tune(layers([8, 16]), target="cpu", executor=pool)


def test_an_executor_with_no_gpu_says_so() -> None:
    target = "sm_75" if tw.build(layers([8, 8])).targets != ["sm_75"] else "sm_86"
    with ThreadPoolExecutor(1) as pool, pytest.raises(tw.BuildError, match=f"runs {target}"):
        tw.tune(layers([8, 8]), target=target, executor=pool)


def test_dask_loses_a_worker_midway(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    distributed = pytest.importorskip("distributed")
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    cluster = distributed.LocalCluster(
        n_workers=0,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        local_directory=tmp_path,
    )
    file = tmp_path / "records.jsonl"
    with cluster, distributed.Client(cluster) as client, ThreadPoolExecutor(1) as killer:
        cluster.scale(2)
        client.wait_for_workers(2)
        # One worker hangs in its first link, so it is sure to be killed while it tunes a kernel.
        address, victim = client.run(os.getpid).popitem()
        stalls = planted.plant(tmp_path / "cc", [], then=planted.LINKER_HANGS)
        client.run(os.putenv, *stalls.popitem(), workers=[address])

        def kill_midway() -> None:
            wait_until(lambda: planted.links(tmp_path / "cc"))
            os.kill(victim, signal.SIGKILL)

        killed = killer.submit(kill_midway)
        executor = client.get_executor()
        tw.tune(layers(WIDTHS), target="cpu", budget=0.01, jobs=1, records=file, executor=executor)
        killed.result()
    check(WIDTHS, tw.build(layers(WIDTHS), target="cpu", records=file, require_records=True))


@pytest.mark.gpu
@pytest.mark.filterwarnings("error:.*dropped candidate")
@pytest.mark.parametrize("ends_in_mean", [False, True])
def test_a_convolution_is_tuned_with_its_rival_layouts(tmp_path: Path, ends_in_mean: bool) -> None:
    torch = pytest.importorskip("torch")
    layer = torch.nn.Conv2d(64, 64, 3).requires_grad_(False)

    def model(x: Any) -> Any:
        y = layer(x).tanh()
        return y.square().mean() if ends_in_mean else y

    pipeline = tw.from_torch(model, (torch.empty(16, 64, 64, 64),), tf32=True)
    file = tmp_path / "records.jsonl"
    tuned = tw.tune(pipeline, budget=15, records=file)
    assert tw.Schedule(tw.build(pipeline, records=file, require_records=True).schedule) == tuned
