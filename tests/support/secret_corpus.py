"""Loads the corpora in tests/data/secrets.

A corpus has the sections `[credentials]` and `[harmless]`, with one text on each line and `\\n` for a line
break. `«…»` marks the secret. `{alphabet:length}` expands to seeded random characters, so that the repository
holds nothing that a scanner would take for a real token.
"""

import random
import re
import string
from pathlib import Path

CORPUS_DIRECTORY = Path(__file__).parent.parent / "data" / "secrets"
ALPHABETS = {
    "alnum": string.ascii_letters + string.digits,
    "base64": string.ascii_letters + string.digits + "+/",
    "hex": "0123456789abcdef",
    "lower": string.ascii_lowercase + string.digits,
    "upper": string.ascii_uppercase + "234567",
    "digits": string.digits,
}


def load_corpus(name, seed=0):
    """Return the `(text, secret)` pairs and the harmless texts of the corpus `name`."""
    generator = random.Random(seed)
    source = re.sub(
        rf"\{{({'|'.join(ALPHABETS)}):(\d+)\}}",
        lambda match: "".join(generator.choices(ALPHABETS[match[1]], k=int(match[2]))),
        (CORPUS_DIRECTORY / f"{name}.txt").read_text("utf-8"),
    )
    credentials, harmless = (
        [line.replace("\\n", "\n") for line in section.strip("\n").split("\n")]
        for section in source.partition("[credentials]")[2].split("[harmless]")
    )
    return [(re.sub("[«»]", "", line), re.search("«(.*)»", line)[1]) for line in credentials], harmless
