import json
import os
import pty
import re
import signal
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

from tests.daemon.web.conftest import fetch
from tests.waiting import wait_until

DEMO = [str(Path(sys.executable).with_name("tickcast")), "demo"]


def make_browser_environment(directory):
    """Return an environment whose $BROWSER writes its URL to the file `opened`."""
    (script := directory / "browser").write_text(
        f'#!/bin/sh\necho "$1" > "{directory}/next"; mv "{directory}/next" "{directory}/opened"\n'
    )
    script.chmod(0o755)
    return os.environ | {"BROWSER": str(script), "TMPDIR": str(directory)}


def test_without_a_terminal_the_demo_exits_even_if_its_port_is_in_use(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as occupied_socket:
        port = occupied_socket.getsockname()[1]
        command = [*DEMO, "--seconds", "0", "--listen", f"127.0.0.1:{port}"]
        result = subprocess.run(
            command, capture_output=True, text=True, env=make_browser_environment(tmp_path), timeout=280
        )
    assert (result.returncode, result.stderr) == (0, "")
    assert f"Port {port} is busy" in result.stdout
    assert re.search(r"oil +1 +8,320 ", result.stdout)
    assert not (tmp_path / "opened").exists()


def test_on_a_terminal_the_demo_opens_its_dashboard_and_ends_cleanly_at_ctrl_c(tmp_path):
    (master_fd, slave_fd), output = pty.openpty(), bytearray()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), slave_fd)
    demo = subprocess.Popen(
        [*DEMO, "--listen", "127.0.0.1:0"], env=make_browser_environment(tmp_path), process_group=0, **streams
    )
    os.close(slave_fd)

    def read_output():
        with os.fdopen(master_fd, "rb", buffering=0) as file, suppress(OSError):
            while text := file.read(4096):
                output.extend(text)

    (reader := threading.Thread(target=read_output, daemon=True)).start()
    try:
        wait_until(lambda: (tmp_path / "opened").exists() or demo.poll() is not None, 280, output.decode)
        url = (tmp_path / "opened").read_text().strip()
        assert b"<title>tickcast</title>" in fetch(url).body
        wait_until(lambda: json.loads(fetch(f"{url}/api/series").body)["total"] == 4)
        os.killpg(demo.pid, signal.SIGINT)
        assert demo.wait(60) == 0
    finally:
        demo.kill()
    reader.join(30)
    assert b"No-change" in output and b"Traceback" not in output, output[-3000:].decode(errors="replace")
    assert not list(tmp_path.glob("tickcast-demo-*"))
