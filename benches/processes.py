"""Running Python and exosift's commands as whole processes."""

import signal
import subprocess
import sys
import time


def python(*arguments):
    """A call that runs Python with these arguments to its end."""
    return lambda: subprocess.run([sys.executable, *arguments], check=True, capture_output=True)


def start(*arguments):
    command = [sys.executable, "-m", "exosift", *arguments]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)


def slowest_stop(arguments, moments):
    """The longest that a command takes to end after a Ctrl-C at each of these seconds."""
    # In a background job it is ignored, and the command would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    delays = []
    for moment in moments:
        process = start(*arguments)
        time.sleep(moment)
        began = time.perf_counter()
        process.send_signal(signal.SIGINT)
        printed = process.communicate()[1]
        delays.append(time.perf_counter() - began)
        if "Traceback" in printed or process.returncode not in (0, 130, -signal.SIGINT):
            raise RuntimeError(f"status {process.returncode} at {moment:.2f} s: {printed}")
    return max(delays)
