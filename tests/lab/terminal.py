"""A pseudo-terminal, for commands that behave differently on one."""

import fcntl
import os
import pty
import struct
import termios


def run_on_terminal(cluster, *args, columns=100):
    """Gives the exit status, and all that the command wrote to stdout and stderr."""
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("HHHH", 24, columns, 0, 0))
    process = cluster.spawn(*args, stdout=theirs, stderr=theirs)
    os.close(theirs)
    written = b""
    try:
        while data := os.read(ours, 1 << 16):
            written += data
    except OSError:  # How a terminal says that nobody has it open any more.
        pass
    os.close(ours)
    return process.wait(30), written.decode()


def left_on_screen(written):
    """The lines that stay visible, given that the only way to erase is CR and ESC[2K."""
    return [line.rpartition("\r\x1b[2K")[2] for line in written.split("\r\n")]
