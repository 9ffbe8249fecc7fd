"""A location opens from the current folder."""

from pathlib import Path

from support import CORRECT, edited, gen, run, warm, write

STRAY = edited(CORRECT, "x + 2 * y, mask=i < n)", "x + 2 * y)")


def test_a_location_is_relative_under_the_current_folder_and_else_absolute(tmp_path, monkeypatch):
    operator = write(tmp_path / "work/ops/op.py", "import os; os.chdir('/')\n", STRAY)
    test = operator.with_name("test_op.py")
    gen(operator, "--no-validate")
    (tmp_path / "link").symlink_to("work")
    (tmp_path / "wor").mkdir()
    for folder, given, shown in [
        ("work", operator, "ops/op.py"),
        ("link", tmp_path / "link/ops/op.py", "ops/op.py"),
        ("wor", "../work/ops/op.py", operator),
    ]:
        monkeypatch.chdir(tmp_path / folder)
        assert run(test, given, "--case", "size-1").findings[0]["location"] == f"{shown}:12"


def test_inspect_gives_directories_and_a_test_is_the_same_from_any_folder(tmp_path, monkeypatch):
    operator = write(tmp_path / "ops/op.py", CORRECT)
    texts = set()
    for folder in tmp_path / "ops", tmp_path:
        monkeypatch.chdir(folder)
        gen(operator, "--no-validate", "--force")
        texts.add(operator.with_name("test_op.py").read_text())
    result = warm("inspect", operator).result
    assert result["considered"][0]["location"] == "ops/op.py:14" and "at ops/op.py:" in result["oracle"]["source"]
    assert len(texts) == 1


def test_a_replay_tells_files_of_one_name_apart(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    kernel, _, rest = STRAY.partition("\n\ndef frob(")
    write(Path("ops/kernels/op.py"), kernel)
    write(Path("ops/op.py"), "import torch\nimport triton\nfrom kernels.op import blend_kernel\n\n\ndef frob(", rest)
    (ran,) = gen(tmp_path / "ops/op.py", "--report", "report.json").findings
    (replayed,) = warm("replay", "report.json").findings
    assert ran["location"] == replayed["location"] == "ops/kernels/op.py:11"
    monkeypatch.chdir("ops")
    assert warm("replay", "../report.json").findings[0]["location"] == "kernels/op.py:11"
