"""A leaking job whose names and source line try to be markup, escape sequences and format strings."""

import sys

NAME = '<img src=x onerror=pwned=1>"\x1b]2;pwned\a{}%s.py'
MODULE = '<img src=y onerror=pwned=1>";.py'
MARKUP = "</script><script>pwned=1</script>"


def hostile_command(folder):
    (folder / MODULE).write_text(
        "import time\n"
        "kept = []\n"
        "print('ready', flush=True)\n"
        "while True:\n"
        f"    kept.append(b'x' * (30_000 + len(kept) % 2))  # {MARKUP}\x1b]2;pwned\a\x1b[2J\n"
        "    time.sleep(0.01)\n"
    )
    (folder / NAME).write_text(f"import runpy\nrunpy.run_path({str(folder / MODULE)!r})\n")
    return sys.executable, folder / NAME
