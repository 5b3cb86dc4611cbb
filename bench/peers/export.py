"""Exports the model of one case: `CASE PUBLISHED_MODELS FOLDER`."""

import sys
from pathlib import Path

import networks
from cases import CASES_BY_NAME

if __name__ == "__main__":
    networks.export(CASES_BY_NAME[sys.argv[1]], Path(sys.argv[2]), Path(sys.argv[3]))
