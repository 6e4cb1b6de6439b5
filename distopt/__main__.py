"""`python -m distopt`."""

from distopt.cli import main

if __name__ == "__main__":
    main()
