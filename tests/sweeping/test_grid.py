import os
import shlex
import subprocess
from types import SimpleNamespace

import numpy as np
import pytest
from blockmatch_cli.terminal import printable

from blockmatch.errors import InputError, SettingsError
from blockmatch.search.presets import PRESETS
from blockmatch.settings import Settings, resolve_settings
from blockmatch.sweeping.grid import Trial, command_for, expand_grid
from blockmatch.util import shell


def settings_of(source=None, **axes):
    return [trial.settings for trial in expand_grid(source, axes).trials]


def test_a_setting_is_crossed_only_with_its_methods():
    found = settings_of(method="srs12, exact", c_prime="1,1.5", block=np.array([8, 16]))
    assert [(each.method, each.c_prime, each.block) for each in found] == [
        *[("srs12", c_prime, block) for c_prime in (1, 1.5) for block in (8, 16)],
        ("exact", None, 8),
        ("exact", None, 16),
    ]


def test_impossible_combinations_are_left_out_and_named():
    trials, skipped = expand_grid(None, {"method": "srs12,exact", "cost": "ssd,sad"})
    assert len(trials) == 3
    assert len(skipped) == 1
    assert "needs the ssd cost" in skipped[0]


def test_words_presets_and_repeats():
    assert [each.assist for each in settings_of(assist="on,off,default")] == [True, False, None]
    assert [each.radius for each in settings_of(radius="4,full,4")] == [4, "full"]
    assert settings_of(preset="fast,best") == [PRESETS["fast"], PRESETS["best"]]


def test_default_study_takes_single_values():
    found = settings_of(radius=8)
    assert {each.radius for each in found} == {8}
    assert {"srs12", "exact", "predictive", "diamond"} <= {each.method for each in found}
    for name in ("c_prime", "budget", "probability", "assist"):
        assert len({getattr(each, name) for each in found if each.is_srs}) > 1
    assert not expand_grid(None, {}).skipped


@pytest.mark.parametrize(
    ("axes", "message"),
    [
        ({"method": "exact,daimond"}, "method must be one of"),
        ({"block": "3,16"}, "block must be"),
        ({"block": "3"}, "block must be"),
        ({"block": "8,,16"}, "none left empty"),
        ({"block": []}, "one value or a list"),
        ({"block": [[8]]}, "one value or a list"),
        ({"blok": 8}, "did you mean 'block'"),
        ({"method": "exact,diamond", "c": 2}, "c applies to none"),
        ({"method": "srs12,exact", "cost": "sad"}, "needs the ssd cost"),
        ({"method": "srs12,exact", "budget": "nan"}, "budget must be"),
        ({"threads": "1,2"}, "threads cannot"),
        ({"seed": range(10**12)}, "the limit is 10,000"),
    ],
    ids=str,
)
def test_mistakes_are_errors(axes, message):
    with pytest.raises(SettingsError, match=message):
        expand_grid(None, axes)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_toml_tables_add_up_and_options_override(tmp_path, encoding):
    tables = ["[[grid]]", 'method = "exact"', "[[grid]]", "c-prime = [1, 2]", "radius = 4"]
    text = "\r\n".join(["radius = 8", "block = 8", *tables])
    (path := tmp_path / "grid.toml").write_bytes(text.encode(encoding))
    assert settings_of(path, block=32) == [
        Settings("exact", 32, radius=8),
        *(Settings(block=32, radius=4, c_prime=each) for each in (1, 2)),
    ]


def test_bad_toml(tmp_path):
    with pytest.raises(InputError, match="cannot be read"):
        settings_of(tmp_path / "grid.toml")
    for text, message in (("block = [8", "not valid TOML"), ("grid = 3", "a grid is"), ("[a]", "no setting")):
        (tmp_path / "grid.toml").write_text(text)
        with pytest.raises(SettingsError, match=message):
            settings_of(tmp_path / "grid.toml")


@pytest.mark.parametrize("settings", [Settings(), Settings("exact", forecast=True), *PRESETS.values()])
def test_chosen_keywords_rebuild_the_settings(settings):
    assert resolve_settings(**Trial.of(settings).chosen) == settings


def test_commands_are_quoted():
    command = command_for(["-a b;$x.mp4"], {"c_prime": 1.0, "assist": False, "skip_still": False})
    assert shlex.split(command) == ["blockmatch", "predict", "./-a b;$x.mp4", "--c-prime", "1", "--no-assist"]


@pytest.mark.skipif(os.name != "posix", reason="runs sh")
@pytest.mark.parametrize(
    "name",
    ["at 9.41\u202fAM.mov", "a\u200db\xa0c", "it's\t100% \\n\x1b[2J\n.mp4", "caf\udce9 $HOME\u202e.mp4"],
)
def test_commands_run_as_printed(name):
    printed = printable(command_for([name], {}))
    echoed = subprocess.check_output(["sh", "-c", f'blockmatch() {{ printf %s "$2"; }}; {printed}'])
    assert os.fsdecode(echoed) == name


@pytest.mark.parametrize(
    ("name", "quoted"),
    [
        (r"C:\clips\a.mp4", r"C:\clips\a.mp4"),
        (r"C:\my clips\Tom's & 5%.mp4", '"C:\\my clips\\Tom\'s & 5%.mp4"'),
        ("my frames\\", r'"my frames\\"'),
        ("a%PATH%", '"a"^%"PATH"^%'),
    ],
)
def test_commands_for_windows(name, quoted, monkeypatch):
    monkeypatch.setattr(shell, "sys", SimpleNamespace(platform="win32"))
    assert command_for([name], {"block": 8}) == f"blockmatch predict {quoted} --block 8"


@pytest.mark.parametrize("text", ["", "\ufeff# radius = 8\n", "[[grid]]", "[grid]"])
def test_an_empty_grid_file_is_refused(tmp_path, text):
    (tmp_path / "grid.toml").write_bytes(text.encode())
    with pytest.raises(SettingsError, match=r"grid\.toml: the grid is empty"):
        settings_of(tmp_path / "grid.toml", block=8)
