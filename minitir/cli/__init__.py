"""The command line: a thin shell around `minitir.api`."""

_INTERRUPTED = 130  # As a shell reports the signal.


def main(argv: list[str] | None = None) -> int:
    """Run one command, and give its exit status. Without `argv`, this is the whole process."""
    try:
        from minitir.cli import process  # Only here, so that Ctrl-C is caught while the imports run too.

        return process.run_as_process() if argv is None else process.run(argv)
    except KeyboardInterrupt:
        return _INTERRUPTED
