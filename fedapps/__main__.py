"""`python -m fedapps`."""

from fedapps.cli import main

main()
