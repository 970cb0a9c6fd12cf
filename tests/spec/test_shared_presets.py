import pytest

import kernloom


def unrolls(spec, **target):
    return next(setting.presets for setting in kernloom.describe(spec, **target).settings if setting.name == "unroll")


def test_rows_come_from_the_other_file_until_they_are_saved(summing_spec, tmp_path):
    shared = "format = 1\n[fast]\nunroll = 8\ncortex-m4 = {unroll = 4}\n"
    (tmp_path / "shared.toml").write_text(shared)
    (tmp_path / "summing.presets.toml").write_text('format = 1\nsame_as = "shared.toml"\n')
    assert unrolls(summing_spec)["fast"] == 8
    kernloom.explore(summing_spec, tmp_path / "out", settings={"unroll": "1", "goal": "speed,size"}, save_presets=True)
    assert unrolls(summing_spec)["fast"] == 1
    assert unrolls(summing_spec, cpu="cortex-m4")["fast"] == 4
    assert (tmp_path / "shared.toml").read_text() == shared


@pytest.mark.parametrize(
    ("value", "message"), [('"none.toml"', "'none.toml' is none"), ("3", "3 is none"), ('"back.toml"', "leads back")]
)
def test_a_bad_reference_is_named(value, message, summing_spec, tmp_path):
    (tmp_path / "back.toml").write_text('format = 1\nsame_as = "summing.presets.toml"\n')
    (tmp_path / "summing.presets.toml").write_text(f"format = 1\nsame_as = {value}\n")
    with pytest.raises(kernloom.KernloomError, match=message):
        unrolls(summing_spec)


def write_family(folder, group):
    (folder / "shared.toml").write_text("format = 1\n[fast]\nunroll = 2\ncortex-m4 = {unroll = 4}\n")
    (folder / "family.toml").write_text(f"format = 1\n\n[[group]]\n{group}\n")


def test_a_family_s_presets_hold_where_the_spec_s_own_file_is_silent(summing_spec, tmp_path):
    write_family(tmp_path, 'specs = ["summing.py"]\npresets = "shared.toml"')
    assert unrolls(summing_spec)["fast"] == 2
    (tmp_path / "summing.presets.toml").write_text("format = 1\n[fast]\nunroll = 1\n")
    assert unrolls(summing_spec)["fast"] == 1
    assert unrolls(summing_spec, cpu="cortex-m4")["fast"] == 4


def test_a_spec_inherits_only_where_a_group_lists_it(summing_spec, tmp_path):
    alone = unrolls(summing_spec)
    write_family(tmp_path, 'specs = []\npresets = "shared.toml"')
    assert unrolls(summing_spec) == alone
    (tmp_path / "shared.toml").replace(tmp_path / "family.toml")  # `same_as` may name a presets file so
    assert unrolls(summing_spec) == alone


@pytest.mark.parametrize(
    ("group", "message"),
    [
        ('specs = ["sum.py"]', "no file named 'sum.py'"),
        ('specs = ["summing.py"]\npresets = "none.toml"', "no file named 'none.toml'"),
        ('specs = ["summing.py"]\npreset = "shared.toml"', "key.*'preset'"),
        ("specs = [3]", "list of strings"),
        ("", "specs must be given"),
    ],
)
def test_a_bad_family_file_is_named(group, message, summing_spec, tmp_path):
    write_family(tmp_path, group)
    with pytest.raises(kernloom.KernloomError, match=rf"family\.toml:\d+: .*{message}"):
        unrolls(summing_spec)
