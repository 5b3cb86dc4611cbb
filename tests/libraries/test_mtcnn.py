import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from matplotlib import cbook
from PIL import Image

ROOT = Path(__file__).parents[2]
MODELS = Path(os.environ.get("GLUEBALL_MODELS", ROOT.parent / "shared/models"))
PORTRAIT = cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)

pytestmark = pytest.mark.skipif(not MODELS.is_dir(), reason=f"MTCNN is not at hand in {MODELS}")


def find_faces(photo, output):
    command = [sys.executable, ROOT / "examples/find_faces.py", MODELS, photo, "--output", output]
    printed = subprocess.check_output(command, text=True)
    return [json.loads(box) for box in re.findall(r"face at (\[.*\])", printed)]


def test_the_face_is_found_and_drawn(tmp_path, as_on_mxnet):
    [box] = find_faces(PORTRAIT, tmp_path / "faces.png")
    assert box == pytest.approx([170, 110, 360, 335], abs=30)
    left, top, _, bottom = box
    with Image.open(tmp_path / "faces.png") as drawn:
        assert drawn.getpixel((left + 1, (top + bottom) // 2)) == (0, 255, 0)
    as_on_mxnet([np.array(box)], tolerance=0.02)


@pytest.mark.parametrize("size", [(200, 150), (8, 8)])
def test_a_blank_picture_has_no_faces(size, tmp_path):
    Image.new("L", size, 128).save(tmp_path / "blank.png")
    assert find_faces(tmp_path / "blank.png", tmp_path / "faces.png") == []
