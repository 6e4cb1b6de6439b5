"""`python -m distopt`."""

from distopt.cli import main

main()
