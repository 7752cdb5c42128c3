# Without this file, a top-level `tests` that a dependency installs would hide this folder.
