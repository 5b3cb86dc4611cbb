"""What the benchmark keeps between runs: the peers' environments and the exported models."""

from __future__ import annotations

import os
import subprocess
import sys
from pathlib import Path

from cases import Case, Contender

BENCH = Path(__file__).resolve().parent
REQUIREMENTS = {
    "numpy": ["numpy"],
    "torch": ["torch", "numpy", "onnx", "onnxscript", "setuptools"],
    "jax": ["jax"],
    "onnxruntime": ["onnxruntime", "onnx"],
    "openvino": ["openvino", "nncf", "onnx"],
    "mxnet": ["mxnet==1.9.1", "numpy==1.23.5", "tqdm"],
    "mxnet-tests": ["mxnet==1.9.1", "numpy==1.23.5", "pytest", "scipy"],
}


class Unavailable(Exception):
    """A contender or a case that cannot run here, and why."""


class Workspace:
    def __init__(self, threads: int, published_models: Path, baseline: Path | None) -> None:
        self.root = BENCH.parent / "build" / "bench"
        self.root.mkdir(parents=True, exist_ok=True)
        self.threads = threads
        self._published_models = published_models
        self._checkouts = {"glueball": BENCH.parent, "baseline": baseline}
        self._failed_installs: set[str] = set()

    def python(self, environment: str) -> Path:
        if environment in self._checkouts:
            return Path(sys.executable)
        folder = self.root / "environments" / environment
        python, stamp = folder / "bin" / "python", folder / "installed"
        wanted = " ".join(REQUIREMENTS[environment])
        if environment in self._failed_installs:
            raise Unavailable(f"could not install {wanted}")
        if not stamp.exists() or stamp.read_text() != wanted:
            print(f"Installing {wanted} in {folder}", flush=True)
            subprocess.run([sys.executable, "-m", "venv", folder], check=True)
            if subprocess.call([python, "-m", "pip", "install", "-q", *REQUIREMENTS[environment]]):
                self._failed_installs.add(environment)
                return self.python(environment)
            stamp.write_text(wanted)
        return python

    def variables(self, environment: str) -> dict[str, str]:
        checkout = self._checkouts.get(environment)
        paths = [BENCH, checkout / "python"] if checkout else [BENCH]
        return {
            **os.environ,
            "PYTHONPATH": os.pathsep.join(map(str, paths)),
            "OMP_NUM_THREADS": str(self.threads),
            "TORCHINDUCTOR_CACHE_DIR": str(self.root / "torch-compile"),
        }

    def version(self, environment: str) -> str:
        script = f"import importlib.metadata as m; print(m.version({environment!r}))"
        return subprocess.check_output([self.python(environment), "-c", script], text=True).strip()

    def model(self, case: Case, as_onnx: bool = False) -> Path:
        folder = self.root / "models" / case.model
        if case.has_model and not (folder / "flops").exists():
            folder.mkdir(parents=True, exist_ok=True)
            self._run("glueball", "peers.export", case.name, self._published_models, folder)
        if as_onnx and not (folder / "model.onnx").exists():
            self._run("torch", "peers.torch_peer", case.name, folder)
        return folder

    def quantize(self, case: Case, contender: Contender, folder: Path) -> None:
        stamp = folder / f"quantized-by-{contender.environment}"
        if not stamp.exists():
            self._run(contender.environment, "peers.quantize", contender.module, case.name, folder)
            stamp.touch()

    def fma_peak(self) -> float:
        """Float32 operations a second, on all the threads together."""
        program = self.root / "fma_peak"
        flags = ["-std=c++20", "-O2", "-march=native", "-ffp-contract=fast", "-pthread"]
        subprocess.run(["c++", *flags, BENCH / "fma_peak.cc", "-o", program], check=True)
        return float(subprocess.check_output([program, str(self.threads)]))

    def _run(self, environment: str, module: str, *arguments: str | Path) -> None:
        command = [self.python(environment), "-m", module, *arguments]
        done = subprocess.run(
            command, env=self.variables(environment), capture_output=True, text=True
        )
        if done.returncode != 0:
            raise Unavailable(done.stderr.strip().rpartition("\n")[2])
