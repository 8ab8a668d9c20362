"""Where the command starts, as `wheelsmith` or as `python -m wheelsmith`."""

import gc


def main() -> None:
    # A run is short and makes few cycles, but many objects, imports included: collecting would only cost time.
    gc.disable()
    from wheelsmith.cli.main import run_command_line

    try:
        run_command_line()
    finally:
        gc.freeze()


if __name__ == "__main__":
    main()
