"""Working through scripts, of which some end the compiler's process."""

import json
import os
from pathlib import Path


def answer_each(paths, suffix, answer):
    """Write `answer(path)` as JSON to the path with `suffix` added. Where it fails or dies, there is no such file."""
    for path in paths:
        if os.fork() == 0:
            try:
                Path(path + suffix).write_text(json.dumps(answer(path)))
            finally:
                os._exit(0)
        os.wait()
