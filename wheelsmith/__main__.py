"""Where the command starts, as `wheelsmith` or as `python -m wheelsmith`."""

import gc
import os


def main() -> None:
    # A run is short and makes few cycles, but many objects, imports included: collecting would only cost time.
    gc.disable()
    # Once glibc has freed a block this large, it reuses our 1 MiB buffers, where it would map each afresh.
    # That saves a twentieth of the time and costs up to 8 MB a thread, which is too much with many.
    if (os.cpu_count() or 1) <= 8:
        bytes(4 << 20)
    from wheelsmith.cli.main import run_command_line

    try:
        run_command_line()
    finally:
        gc.freeze()


if __name__ == "__main__":
    main()
