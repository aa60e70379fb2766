"""Average the weights of training runs that had the same --start, so that each core can train one.

python -m scripts.training.average FOLDER FOLDER ...    # replaces mstack/prior/word_checker.safetensors
"""

import argparse
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

from mstack.evaluate.local.word_checker import WEIGHTS

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folders", type=Path, nargs="+", help="the folder of each run")
    runs = [load_file(folder / WEIGHTS.name) for folder in parser.parse_args().folders]
    means = {name: torch.stack([run[name] for run in runs]).float().mean(0).half() for name in runs[0]}
    save_file(means, str(WEIGHTS), {"version": "1"})
