"""A cache on a method has each instance in its keys, so no instance is ever freed.

https://github.com/getsentry/seer/pull/2512
"""

import functools
import json
import time

LISTING = json.dumps([{"path": f"src/module_{number}.py", "size": 1000 + number} for number in range(200)])


class Repository:
    def __init__(self):
        self.files = json.loads(LISTING)  # LEAK

    @functools.lru_cache(maxsize=None)  # noqa: B019
    def size(self):
        return sum(file["size"] for file in self.files)


while True:
    reply = json.dumps({"size": Repository().size(), "files": json.loads(LISTING)})
    time.sleep(0.04)
