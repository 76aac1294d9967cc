"""The `partwise` program. It imports next to nothing until Ctrl-C is taken care of."""

import gc
import os
import signal
import sys


def main() -> None:
    on_interrupt = signal.getsignal(signal.SIGINT)
    # While Python starts and ends there is nothing to tidy, and no one to catch an exception.
    abruptly = _leave if on_interrupt is signal.default_int_handler else on_interrupt
    signal.signal(signal.SIGINT, abruptly)
    from partwise.apps import cli

    try:
        # So that `kill`, `timeout` and `docker stop` leave no more behind than Ctrl-C does.
        signal.signal(signal.SIGTERM, lambda number, _frame: sys.exit(128 + number))
        signal.signal(signal.SIGINT, on_interrupt)
        cli.main()
    except KeyboardInterrupt:
        _leave()
    finally:
        signal.signal(signal.SIGINT, abruptly)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        gc.freeze()  # Collecting garbage on the way out would add a sixth to a short command.


def _leave(*_: object) -> None:
    os.write(2, b"Warning: Interrupted.\n")
    os._exit(128 + signal.SIGINT)


if __name__ == "__main__":
    main()
