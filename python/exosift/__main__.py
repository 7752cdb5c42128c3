"""`python -m exosift`."""

from exosift.cli import main

if __name__ == "__main__":
    main()
