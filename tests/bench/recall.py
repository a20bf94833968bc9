"""Recall's quality and speed, through the socket, with the peers in the same run.

    python -m tests.bench.recall [--data DIRECTORY] [--episodes DIRECTORY] [--only PART] [--no-peers]

The first run installs the peers with uv and downloads both encoders. Linux and macOS.
"""

import argparse
from pathlib import Path

from tests.bench import peers, recall_episodes, recall_quality, recall_scale, recall_speed
from tests.support.encoder import get_model_directory


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the directory of the third-party sets")
    parser.add_argument("--episodes", type=Path, help="the directory of the episode files")
    parser.add_argument(
        "--cache", type=Path, help="a directory in which the fit keeps its vectors between runs"
    )
    parser.add_argument("--only", choices=("episodes", "quality", "speed", "growth"))
    parser.add_argument("--no-peers", action="store_true", help="only Moonkeep's quality")
    options = parser.parse_args()
    get_model_directory()
    if not options.no_peers:
        peers.install_peers()
    if options.only in (None, "episodes") and options.episodes:
        recall_episodes.print_report(options.episodes, options.cache, with_peers=not options.no_peers)
    if options.only in (None, "quality"):
        recall_quality.print_report(options.data, with_peers=not options.no_peers)
    if options.only in (None, "speed") and not options.no_peers:
        recall_speed.print_report(options.data, options.episodes)
    if options.only in (None, "growth") and options.episodes:
        recall_scale.print_report(options.data, options.episodes)


if __name__ == "__main__":
    main()
