"""Runs a command, and writes its wall time, CPU time and peak memory to a file.

A child's peak memory starts at its parent's, so the large harness must not be the parent.
"""

import os
import sys
import time

report, *argv = sys.argv[1:]
started = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(argv[0], argv, os.environ), 0)
seconds = time.perf_counter() - started
peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
with open(report, "w") as stream:
    print(seconds, usage.ru_utime + usage.ru_stime, peak, file=stream)
code = os.waitstatus_to_exitcode(status)
sys.exit(code if code >= 0 else 128 - code)
