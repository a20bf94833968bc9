"""`python -m tests.bench.correction_cues --data DIRECTORY`: the correction cue on real prompts.

DIRECTORY holds the episode files of the turn benchmark.
"""

import argparse
import json
import time
from pathlib import Path

from moonkeep.core.correction_cues import has_correction_cue
from moonkeep.core.machine_prompts import strip_harness_text

# Model-labelled: the episodes whose prompt corrects the agent or states a lasting preference.
POSITIVE_IDS = {
    *("agent-swarm-01", "agent-swarm-14", "agent-swarm-21", "blastmerge-01", "cee-08", "chef-chopsky-03"),
    *("chef-chopsky-07", "chef-chopsky-10", "cipher-box-01", "context-evaluator-00", "lock-code-manager-10"),
}


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--data", type=Path, required=True)
    paths = sorted(parser.parse_args().data.glob("*.json"))
    episodes = [episode for path in paths for episode in json.loads(path.read_bytes())["episodes"]]
    prompts = {episode["id"]: strip_harness_text(episode["steps"][0]["text"]) for episode in episodes}
    start_time = time.perf_counter()
    cue_ids = {episode_id for episode_id, prompt in prompts.items() if has_correction_cue(prompt)}
    print(f"{(time.perf_counter() - start_time) / len(prompts) * 1000:.2f} ms per prompt")
    print(f"Corrections found: {len(cue_ids & POSITIVE_IDS)} of {len(POSITIVE_IDS)}")
    print(f"False alarms: {sorted(cue_ids - POSITIVE_IDS)} of {len(prompts) - len(POSITIVE_IDS)}")

    # These have no labels, and were not read when the patterns were written.
    earlier_prompts = {(episode["history"] or {}).get("previous_prompt") or "" for episode in episodes}
    earlier_prompts -= {"", *prompts.values()}
    matches = sorted(prompt for prompt in earlier_prompts if has_correction_cue(strip_harness_text(prompt)))
    print(f"Preceding prompts with a cue: {len(matches)} of {len(earlier_prompts)}")
    for prompt in matches:
        print(f"  {prompt[:600]!r}")


if __name__ == "__main__":
    main()
