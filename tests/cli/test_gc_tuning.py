"""The collector rests while a conversation loads, and frees the one that was replaced."""

import subprocess
import sys

PROGRAM = """
import gc, sys, weakref
from agentrepl.cli.gc_tuning import begin_loading, enable_tuning, finish_loading

class Conversation:
    def __init__(self):
        self.cycle = self

usual = sys.getswitchinterval()
begin_loading()
print(gc.isenabled(), sys.getswitchinterval() == usual)
enable_tuning()
begin_loading(), begin_loading()
print(gc.isenabled(), sys.getswitchinterval() < usual)
old = weakref.ref(Conversation())
finish_loading()
gc.collect()
print(gc.isenabled(), old() is None)
begin_loading()
finish_loading(frees_old=True)
print(gc.isenabled(), old() is None)
"""


def test_the_collector_rests_only_while_loading_and_only_once_that_is_allowed():
    done = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True)
    assert done.stdout.splitlines() == ["True True", "False True", "True False", "True True"]
