"""Marks for tests that need what some platforms lack."""

import signal

import pytest

needs_signals = pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs POSIX signals")
