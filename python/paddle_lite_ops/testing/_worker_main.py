"""The script that a worker runs, given the caller's sys.path and a socket.

Unlike `python -c` it leaves no frame outside the package, which errors would cite as the user's.
"""

import sys

if __name__ == "__main__":
    sys.path[:] = sys.argv[2:]
    from paddle_lite_ops.testing._worker import serve

    serve(int(sys.argv[1]))
