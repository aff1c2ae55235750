import sys

from tritonlite.tools.differential.command import main

if __name__ == "__main__":
    sys.exit(main())
