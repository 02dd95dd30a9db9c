"""The command line, in processes of its own where that matters."""

import json
import resource
import signal
import subprocess
import sys
import time

import PIL.Image
import pytest
from helpers import Reader, assert_same, image, run_python, write_tree

import tfds_seqfeat as sf
from tfds_seqfeat.tools.cli.main import main

COMMAND = [sys.executable, "-m", "tfds_seqfeat"]


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.delenv("TF_CPP_MIN_LOG_LEVEL")
    monkeypatch.chdir(tmp_path)
    return lambda *words, **options: subprocess.run(
        [*COMMAND, *map(str, words)], capture_output=True, text=True, **options
    )


def test_help_and_version_do_not_import_tensorflow():
    output = run_python(
        """if True:
        import contextlib, sys
        from tfds_seqfeat.tools.cli.main import main
        for option in ("--help", "--version"):
            with contextlib.suppress(SystemExit):
                main([option])
        print("tensorflow" in sys.modules)
        """
    )
    assert "inspect" in output and output.endswith(f"tfds-seqfeat {sf.__version__}\nFalse\n")


@pytest.mark.slow
def test_demo(command, tmp_path):
    result = command("demo")
    assert (result.returncode, result.stderr) == (0, "")
    assert "lengths [3, 2, 0], then [[3, 0, 5], [4, 2, 0], [0, 0, 0]]" in result.stdout
    assert PIL.Image.open(tmp_path / "demo_batch.png").width > 300


def test_build_prints_a_line_that_loads(tmp_path, capsys):
    # The catalogue has a dataset of this name, and the path needs quoting.
    root, out = tmp_path / "davis", tmp_path / 'it\'s "out"'
    write_tree(root, {"a/1.png": image(2, 3), "a/\x1b[2Jnotes.txt": b"", "a/2.png": b"no"})
    assert main(["build", str(root), "--data-dir", str(out), "--skip-bad"]) == 0
    printed = capsys.readouterr().out
    assert "Skipped 1 files that are not images" in printed and "2.png: not a readable" in printed
    assert "\x1b" not in printed
    (batch,) = eval(printed.splitlines()[-1])
    assert_same(batch["images"].unpad(), [[image(2, 3)]])
    write_tree(root, {"a/2.png": image(1, 1)})
    for options, versions in ([], ["1.0.0", "2.0.0"]), (["--overwrite"], ["2.0.0"]):
        assert main(["build", str(root), "--data-dir", str(out), *options]) == 0
        assert sorted(path.name for path in (out / "davis").iterdir()) == versions
    assert len(Reader("numpy")("davis", data_dir=out)[0]["images"].unpad()) == 2


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["build", "nowhere"], "is not a folder"),
        (["build", ".", "--workers", "0"], "--workers must be"),
        (["inspect", "nothing", "--data-dir", "."], "build it first"),
        (["show", "CLIPS", "--split", "dev"], "no split 'dev'"),
        (["show", "CLIPS", "--field", "frames/imag"], "Did you mean 'frames/image'"),
        (["show", "CLIPS", "-o", "nowhere/a.png"], "No such file"),
    ],
)
def test_mistakes_end_with_a_short_message(clips, tmp_path, monkeypatch, capsys, words, message):
    monkeypatch.chdir(tmp_path)
    assert main([clips.data_dir if word == "CLIPS" else word for word in words]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("tfds-seqfeat: ") and message in line


def test_inspect_json(clips, capsys):
    assert main(["inspect", clips.data_dir, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["fields"]["frames/image"]["encodings"] == {
        "zstd": 270
    }


@pytest.mark.slow
def test_interrupted_builds_leave_nothing_and_harm_nothing(command, tmp_path):
    def counts():
        return [
            len(Reader("numpy")(f"set:{v.name}", data_dir="out"))
            for v in sorted(tmp_path.glob("out/set/?.0.0"))
        ]

    def full_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    words = ["build", "set", "--data-dir", "out"]
    write_tree(tmp_path / "set", {"0.png": image(2, 2)})
    assert main(words) == 0
    write_tree(tmp_path / "set", {f"{n}.png": image(200, 200, seed=n) for n in range(1, 150)})
    result = command(*words, "--overwrite", preexec_fn=full_disk)
    assert (
        result.returncode == 1
        and "nothing was built" in result.stderr
        and "Traceback" not in result.stderr
    )
    with subprocess.Popen([*COMMAND, *words, "--overwrite"]) as process:
        while process.poll() is None and not any(tmp_path.glob("out/set/incomplete*/shard*")):
            time.sleep(0.002)
        process.kill()
    assert counts() == [1]
    assert main(words) == 0
    assert counts() == [1, 150]
    assert sorted(path.name for path in tmp_path.glob("out/set/*")) == ["1.0.0", "2.0.0"]


@pytest.mark.slow
def test_beam_build_equals_a_local_one(command, tmp_path):
    pytest.importorskip("apache_beam")
    files = {
        f"{n}/{i}.png": image(2 + n % 7, 3 + i, seed=n) for n in range(30) for i in range(n % 4 + 1)
    }
    write_tree(tmp_path / "set", {**files, "3/bad.png": b""})
    result = command(
        "build",
        "set",
        "--data-dir",
        "beam",
        "--workers",
        2,
        "--skip-bad",
        "--beam-option",
        "job_name=test",
    )
    assert (result.returncode, result.stderr) == (0, "")
    assert "3/bad.png" in result.stdout
    assert main(["build", "set", "--data-dir", "local", "--skip-bad"]) == 0
    options = {"batch_size": 4, "batching": sf.Batching(buckets=4, static_shapes=True)}
    assert_same(*(Reader("numpy")("set", data_dir=place, **options) for place in ("beam", "local")))
