#!/usr/bin/env python3
"""Basalt's command line, run from a checkout."""

import sys

from basalt.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
