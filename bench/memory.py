"""The peak memory of a process. `getrusage` would include that of its parent."""

import re
from pathlib import Path


def status(field, process="self"):
    text = Path(f"/proc/{process}/status").read_text()
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", text)[1])


def peak(process="self"):
    return status("VmHWM", process)
