"""Prints its pid, and then the name of each SIGINT or SIGUSR1 that it gets."""

import os
import signal

wanted = {signal.SIGINT, signal.SIGUSR1}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
print(os.getpid(), flush=True)
while True:
    print(signal.Signals(signal.sigwait(wanted)).name, flush=True)
