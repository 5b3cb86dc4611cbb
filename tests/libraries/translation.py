"""Sockeye's commands and a task for them, which serve its releases 1 and 2."""

import json
import subprocess
import sys

import numpy as np

from results import assert_close

TRAINING = """--use-cpu --seed 1 --batch-type sentence --batch-size 32 --max-seq-len 6
    --decode-and-evaluate 0 --bucket-width 5 --label-smoothing 0 --keep-last-params 1 --quiet"""


def sockeye(command, options, **paths):
    arguments = options.split()
    for name, path in paths.items():
        arguments += ["--" + name.replace("_", "-"), str(path)]
    subprocess.run([sys.executable, "-m", f"sockeye.{command}", *arguments], check=True)


def sentences(count, seed):
    """Of three to five digits, none twice. The task is to copy them."""
    generator = np.random.RandomState(seed)
    rows = (generator.permutation(10)[: generator.randint(3, 6)] for _ in range(count))
    return [" ".join(map(str, row)) for row in rows]


UNSEEN = sentences(12, seed=1)


def train(folder, options):
    """Leaves a model in `folder`/model. Gives its perplexities in training, and in validation."""
    seen, unseen = folder / "seen", folder / "unseen"
    seen.write_text("\n".join(sentences(1000, seed=0)) + "\n")
    unseen.write_text("\n".join(UNSEEN) + "\n")
    paths = {"source": seen, "target": seen, "output": folder / "model"}
    paths.update(validation_source=unseen, validation_target=unseen)
    sockeye("train", f"{TRAINING} {options}", **paths)
    lines = (folder / "model/metrics").read_text().splitlines()
    rows = [dict(field.split("=") for field in line.split("\t")[1:]) for line in lines]
    return np.array([[float(row[f"perplexity-{on}"]) for row in rows] for on in ("train", "val")])


def assert_same_course(ours, theirs):
    """Compares perplexities. Adam magnifies rounding as training goes on."""
    assert_close([ours[0][:, 0]], [theirs[0][:, 0]], tolerance=1e-3)
    assert_close(ours, theirs, tolerance=0.05)


def translate(folder, options="", **paths):
    """The translations of `UNSEEN`, and their scores."""
    output = folder / "translated"
    options = f"--use-cpu --seed 1 --quiet --output-type json {options}"
    paths.update(models=folder / "model", input=folder / "unseen", output=output)
    sockeye("translate", options, **paths)
    rows = [json.loads(line) for line in output.read_text().splitlines()]
    return [row["translation"] for row in rows], np.array([row["score"] for row in rows])


def share_copied(translations):
    return np.mean([ours == right for ours, right in zip(translations, UNSEEN, strict=True)])
