"""A failed save leaves the old file intact, and a damaged file is refused with its name."""

import re
import resource
from pathlib import Path

import pytest

import tilewright as tw

SAVED = [tw.ops.relu(), tw.Schedule("[cpu] y.split(i, 8).parallel(i.outer)")]


@pytest.mark.parametrize("thing", SAVED, ids=["pipeline", "schedule"])
def test_a_save_that_finds_no_room_keeps_the_old_file(thing, tmp_path: Path):
    path = tmp_path / "mine"
    thing.save(path)
    old = path.read_text()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20, limits[1]))
    try:
        with pytest.raises(tw.BuildError, match=r"cannot write .*mine: File too large"):
            thing.save(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert path.read_text() == old
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("thing", SAVED, ids=["pipeline", "schedule"])
def test_a_users_file_is_never_overwritten(thing, tmp_path: Path):
    path = tmp_path / "mine"
    SAVED[thing is SAVED[0]].save(path)
    saved = f"begin\n{SAVED[1]}\nend\n"
    for content in (
        path.read_text(),  # A saved schedule where a pipeline is to go, or the reverse.
        '{"definitions":[]}',
        "[cpu] y.split(i, 8)",
        saved.replace("[cpu]", "# For my laptop (4 cores): quickest.\n[cpu]"),
        saved.replace(".parallel", "\ny.parallel"),
    ):
        path.write_text(content)
        with pytest.raises(tw.BuildError, match="mine is in the way: it is not a"):
            thing.save(path)
        assert path.read_text() == content


@pytest.mark.parametrize("name", ["pipeline.json", "partial.schedule", "sample.schedule"])
def test_a_file_that_the_first_release_wrote_is_replaced(name: str, tmp_path: Path):
    thing, path = SAVED[name.endswith(".schedule")], tmp_path / name
    path.write_bytes((Path(__file__).parents[1] / "formats" / "0.1.0" / name).read_bytes())
    path.chmod(0o600)
    thing.save(path)
    assert str(type(thing).load(path)) == str(thing)
    assert path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("thing", SAVED, ids=["pipeline", "schedule"])
def test_a_link_is_written_through(thing, tmp_path: Path):
    (tmp_path / "real").touch()
    (tmp_path / "link").symlink_to("real")
    for _ in range(2):  # The first save finds an empty file, and the second replaces a saved one.
        thing.save(tmp_path / "link")
        assert str(type(thing).load(tmp_path / "real")) == str(thing)
        assert (tmp_path / "link").is_symlink()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: "", "is damaged, or is not a saved pipeline"),
        (lambda text: text[: len(text) // 2], "is damaged, or is not a saved pipeline"),
        (
            lambda text: text.replace('"version":2', '"version":3'),
            "has format version 3, and this Tilewright reads up to 2",
        ),
        (lambda text: text.replace('"exp"', '"exq"'), "is damaged ('exq' is unknown)"),
        (lambda text: text.replace('"exp"', '"add"'), "cannot use add"),
        (lambda text: text.replace('"name":"peak"', '"name":"top"'), "cannot use peak(i)"),
    ],
)
def test_a_damaged_file_is_refused_by_name(tmp_path, damage, message):
    path = tmp_path / "my op é.json"
    tw.ops.softmax().save(path)
    path.write_text(damage(path.read_text()))
    with pytest.raises(tw.BuildError, match=f"^{re.escape(str(path))}.*{re.escape(message)}"):
        tw.Pipeline.load(path)


def test_any_changed_number_in_a_file_is_refused_or_is_a_valid_pipeline(tmp_path):
    path = tmp_path / "p.json"
    tw.ops.conv1d(L=(4, 99), stride=2, padding=1).save(path)
    # The checksum is removed, or it would reject every change and hide the reader's other checks.
    text, refused = re.sub(r'"checksum":"\w+",', "", path.read_text()), 0
    for number in re.finditer(r"(?<=[\[,:])\d+", text):
        path.write_text(
            text[: number.start()] + str((int(number[0]) + 1) % 7) + text[number.end() :]
        )
        try:
            assert "output y" in str(tw.Pipeline.load(path))
        except tw.BuildError:
            refused += 1
    assert refused > 20


def test_missing_paths_are_named(tmp_path):
    with pytest.raises(tw.BuildError, match="cannot read .*absent.json: No such file"):
        tw.Pipeline.load(tmp_path / "absent.json")
    with pytest.raises(tw.BuildError, match="cannot write .*p.json: No such file"):
        tw.ops.relu().save(tmp_path / "absent" / "p.json")
