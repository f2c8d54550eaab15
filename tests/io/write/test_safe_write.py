import errno
import os
import subprocess
import sys

import pytest

from blockmatch.errors import OutputError
from blockmatch.io.write.safe_write import SafeFolder, SafeOutput


@pytest.fixture
def earlier(tmp_path):
    path = tmp_path / "out.csv"
    path.write_text("earlier")
    return path


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


@pytest.mark.parametrize("name", ["out.csv", "x" * 250 + ".csv"])
def test_a_file_appears_only_when_whole(tmp_path, name):
    output = SafeOutput(tmp_path / name)
    assert contents(tmp_path) == {}
    with output:
        assert (output.path.parent, output.path.suffix) == (tmp_path, ".csv")
        output.path.write_text("new")
        assert not (tmp_path / name).exists()
    assert contents(tmp_path) == {name: "new"}


def test_an_existing_file_needs_overwrite_and_keeps_its_mode(earlier):
    earlier.chmod(0o600)
    with pytest.raises(OutputError, match="--overwrite"):
        SafeOutput(earlier)
    with SafeOutput(earlier, overwrite=True) as output:
        output.path.write_text("new")
    assert earlier.read_text() == "new" and earlier.stat().st_mode & 0o777 == 0o600


def test_a_file_that_appears_meanwhile_is_kept(tmp_path):
    with pytest.raises(OutputError, match="already exists"), SafeOutput(tmp_path / "a"):
        (tmp_path / "a").write_text("theirs")
    assert contents(tmp_path) == {"a": "theirs"}


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_an_input_is_never_overwritten(earlier, link):
    link(earlier, earlier.with_name("link"))
    for target in (earlier, earlier.with_name("link")):
        with pytest.raises(OutputError, match="is an input"):
            SafeOutput(target, overwrite=True, inputs=[earlier])


def test_a_link_is_written_through(earlier):
    earlier.with_name("link").symlink_to(earlier)
    with SafeOutput(earlier.with_name("link"), overwrite=True) as output:
        output.path.write_text("new")
    assert earlier.read_text() == "new"


def test_unwritable_targets_fail_at_once(earlier):
    folder = earlier.parent
    os.mkfifo(folder / "pipe")
    for target, cause in [
        (folder / "gone" / "a", "there is no folder"),
        (earlier / "a", "cannot write"),
        (folder, "is a folder"),
        (folder / "pipe", "not a regular file"),
        (folder / ("x" * 300), "too long"),
    ]:
        with pytest.raises(OutputError, match=cause):
            SafeOutput(target, overwrite=True)


@pytest.mark.parametrize(
    ("failure", "raised"),
    [(OSError(errno.ENOSPC, "No space left"), OutputError), (KeyboardInterrupt(), KeyboardInterrupt)],
)
def test_a_failure_leaves_the_earlier_file(earlier, failure, raised):
    with pytest.raises(raised), SafeOutput(earlier, overwrite=True) as output:
        output.path.write_text("half")
        raise failure
    assert contents(earlier.parent) == {"out.csv": "earlier"}


def test_a_kill_leaves_the_earlier_file(earlier):
    script = (
        "import os, sys; from blockmatch.io.write.safe_write import SafeOutput\n"
        "with SafeOutput(sys.argv[1], overwrite=True) as output: output.path.write_text('half'); os._exit(9)"
    )
    assert subprocess.run([sys.executable, "-c", script, earlier]).returncode == 9
    assert earlier.read_text() == "earlier"


def test_a_new_folder_appears_only_when_whole(tmp_path):
    with pytest.raises(KeyboardInterrupt), SafeFolder(tmp_path / "flow") as output:
        (output.path / "1.flo").write_text("half")
        raise KeyboardInterrupt
    assert contents(tmp_path) == {}
    with SafeFolder(tmp_path / "flow") as output:
        (output.path / "1.flo").write_text("new")
    assert contents(tmp_path / "flow") == {"1.flo": "new"}


def test_a_folder_keeps_unrelated_files(earlier):
    folder = earlier.parent
    (folder / "1.flo").write_text("old")
    with pytest.raises(OutputError, match="--overwrite"):
        SafeFolder(folder)
    with SafeFolder(folder, overwrite=True) as output:
        (output.path / "1.flo").write_text("new")
    assert contents(folder) == {"out.csv": "earlier", "1.flo": "new"}


def test_a_folder_that_would_replace_an_input_changes_nothing(earlier):
    output = SafeFolder(earlier.parent, overwrite=True, inputs=[earlier])
    with pytest.raises(OutputError, match="is an input"), output:
        for name in ("a.csv", "out.csv"):
            (output.path / name).write_text("new")
    assert contents(earlier.parent) == {"out.csv": "earlier"}
