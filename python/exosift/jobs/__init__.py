"""Whole runs from files to files, as the command line and a batch manifest describe them.

A job is a frozen dataclass of options, with `run(out)`. These modules import no science until a job
runs, so that `exosift --help` is quick.
"""
