"""Saving a pipeline or a schedule never spoils the file that was there."""

import resource
from pathlib import Path

import pytest

import tilewright as tw

SAVED = [tw.ops.relu(), tw.Schedule("[cpu] y.split(i, 8).parallel(i.outer)")]


@pytest.mark.parametrize("thing", SAVED, ids=["pipeline", "schedule"])
def test_a_save_that_finds_no_room_keeps_the_old_file(thing, tmp_path: Path):
    path = tmp_path / "mine"
    path.write_text("edited by hand")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20, limits[1]))
    try:
        with pytest.raises(tw.BuildError, match=r"cannot write .*mine: File too large"):
            thing.save(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert path.read_text() == "edited by hand"
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("thing", SAVED, ids=["pipeline", "schedule"])
def test_a_link_is_written_through(thing, tmp_path: Path):
    (tmp_path / "real").touch()
    (tmp_path / "link").symlink_to("real")
    thing.save(tmp_path / "link")
    assert str(type(thing).load(tmp_path / "real")) == str(thing)
