import subprocess
import sys


def python(code, folder):
    code = f"from agentrepl.core.runtime.threads import in_background, exit_process\n{code}"
    return subprocess.run([sys.executable, "-c", code], cwd=folder, capture_output=True, text=True)


def test_leaving_beside_a_thread_that_reads_certificates_keeps_the_output_and_the_code(tmp_path):
    done = python(
        """
import ssl, threading
began = threading.Event()
def read_certificates():
    while True:
        ssl.create_default_context()
        began.set()
in_background(read_certificates)
began.wait()
print("last words", end="")
exit_process(3)
""",
        tmp_path,
    )
    assert (done.returncode, done.stdout, done.stderr) == (3, "last words", "")


def test_leaving_waits_for_an_ordinary_thread(tmp_path):
    done = python(
        """
import pathlib, threading
def save():
    threading.main_thread().join()
    pathlib.Path("draft").write_text("kept")
threading.Thread(target=save).start()
exit_process(0)
""",
        tmp_path,
    )
    assert (done.returncode, (tmp_path / "draft").read_text()) == (0, "kept")


def test_a_program_that_uses_the_package_waits_for_the_work_as_it_exits(tmp_path):
    done = python(
        """
import atexit, threading, ssl
is_exiting = threading.Event()
atexit.register(is_exiting.set)
in_background(lambda: (is_exiting.wait(), ssl.create_default_context(), print("finished")))
""",
        tmp_path,
    )
    assert (done.returncode, done.stdout) == (0, "finished\n")
