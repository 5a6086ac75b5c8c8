"""Hosts made of Linux namespaces. They reach nothing outside, so a config runs on its own ports."""

import http.client
import http.server
import itertools
import os
import signal
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack, suppress

from osdc.clients import programs
from tests.support.projects import missing
from tests.support.system_programs import PATH, system_program

# Keeps the namespaces alive, and makes sockets in them for the test to use.
_HOLDER = """
import socket
link = socket.socket(fileno=0)
while family := link.recv(1):
    with socket.socket(family[0]) as made:
        socket.send_fds(link, [b"."], [made.fileno()])
"""


def require(*names):
    for name in names:
        system_program(name)


class Process:
    def __init__(self, command, log, env):
        self._log = log
        with log.open("wb") as output:
            self.popen = subprocess.Popen(
                command,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    @property
    def output(self):
        return self._log.read_text(errors="replace")

    @property
    def running(self):
        return self.popen.poll() is None

    def wait(self):
        return self.popen.wait(60)

    def stop(self):
        """Stop it as the kubelet would: ask the first process, then kill its group."""
        if self.running:
            self.popen.terminate()
            with suppress(subprocess.TimeoutExpired):
                self.popen.wait(30)
        self.kill()

    def kill(self):
        if self.popen.pid:
            with suppress(ProcessLookupError):
                os.killpg(self.popen.pid, signal.SIGKILL)
            self.popen.wait()
            self.popen.pid = 0


class Host(ExitStack):
    """A network and a mount namespace. `peer` adds hosts that this one routes between."""

    def __init__(self, folder, _parent=None):
        super().__init__()
        require("unshare", "nsenter", "ip")
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)
        self._numbers = itertools.count(1)
        self._lock = threading.Lock()
        self._link, theirs = socket.socketpair()
        holder = ["unshare", "-nm" if _parent else "-rnm", sys.executable, "-S", "-c", _HOLDER]
        with theirs:
            self._holder = subprocess.Popen(
                _parent.command(holder) if _parent else holder, stdin=theirs
            )
        self.callback(self._holder.wait)
        self.callback(self._link.close)
        try:
            self.socket().close()
        except (OSError, IndexError):
            missing("this machine allows no user namespace")
        self.shell(
            "ip link set lo up; cd /proc/sys/net; echo 0 > ipv6/conf/default/accept_dad;"
            "echo 0 > ipv4/ip_unprivileged_port_start"
        )

    def command(self, arguments, *, user=0, cwd="/"):
        enter = ["nsenter", "-t", str(self._holder.pid), "-U", "-n", "-m", "--preserve-credentials"]
        become = ["unshare", f"--map-user={user}", f"--map-group={user}"] if user else []
        return [*enter, *become, "env", "-C", str(cwd), *map(str, arguments)]

    def _environment(self, more):
        kept = {k: v for k, v in os.environ.items() if k.startswith(("COVERAGE", "AWS_"))}
        return {**kept, "PATH": PATH, "HOME": str(self.folder), **(more or {})}

    def run(self, *arguments, env=None, check=True):
        done = subprocess.run(
            self.command(arguments),
            env=self._environment(env),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=120,
            check=False,
        )
        assert not (check and done.returncode), done.stdout + done.stderr
        return done

    def shell(self, script):
        return self.run("sh", "-ec", script).stdout

    def start(self, arguments, *, env=None, **how):
        log = self.folder / f"process-{next(self._numbers)}.log"
        process = Process(self.command(arguments, **how), log, self._environment(env))
        self.callback(lambda: print(process.output[-3000:]))
        self.callback(process.stop)
        return process

    def replace_file(self, path, text):
        """Give this host, and peers made later, their own copy of a system file."""
        copy = self.folder / f"file-{next(self._numbers)}"
        copy.write_text(text)
        self.run("mount", "--no-mtab", "--bind", copy, path)

    def peer(self):
        """Add a host with the addresses `ipv4` and `ipv6`; it has a /64 to itself."""
        number = next(self._numbers)
        peer = self.enter_context(Host(self.folder / f"peer-{number}", self))
        v4, v6, link = f"10.0.{number}.", f"fd00:{number}::", f"veth{number}"
        peer.ipv4, peer.ipv6 = f"{v4}2", f"{v6}2"
        self.shell(
            f"ip link add name {link} type veth peer name eth0 netns {peer._holder.pid};"
            f"ip addr add {v4}1/24 dev {link}; ip addr add {v6}1/64 dev {link} nodad;"
            f"ip link set {link} up; cd /proc/sys/net;"
            "echo 1 > ipv4/ip_forward; echo 1 > ipv6/conf/all/forwarding"
        )
        peer.shell(
            f"ip addr add {v4}2/24 dev eth0; ip addr add {v6}2/64 dev eth0 nodad;"
            f"ip link set eth0 up; ip route add default via {v4}1; ip route add default via {v6}1"
        )
        return peer

    def socket(self, family=socket.AF_INET6):
        with self._lock:
            self._link.send(bytes([family]))
            return socket.socket(fileno=socket.recv_fds(self._link, 1, 1)[1][0])

    def listen(self, port, address="::"):
        listener = self.enter_context(self.socket())
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind((address, port))
        listener.listen(128)
        return listener

    def connect(self, address, port):
        connection = self.socket(socket.AF_INET6 if ":" in address else socket.AF_INET)
        connection.settimeout(60)
        try:
            connection.connect((address, port))
        except OSError:
            connection.close()
            raise
        return connection

    def request(self, port, path, headers=None, *, address="::1", method="GET"):
        """Return the response with its body as `text`, or None if nothing listens."""
        client = http.client.HTTPConnection(address, port)
        try:
            client.sock = self.connect(address, port)
            client.request(method, path, headers=headers or {})
            response = client.getresponse()
            response.text = response.read().decode(errors="replace")
        except ConnectionError:
            return None
        finally:
            client.close()
        return response

    def serve(self, port, respond, tls=None):
        """Serve `respond(request) -> (status, body[, headers])`. Returns a function that stops."""

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_GET(self):
                status, body, *headers = respond(self)
                content = body.encode() if isinstance(body, str) else body
                self.send_response(status)
                for name, value in {"Content-Length": len(content), **dict(*headers)}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(content)

            def log_message(self, *_):
                pass

        server = http.server.ThreadingHTTPServer(("", 0), Handler, bind_and_activate=False)
        server.socket.close()
        server.socket = self.listen(port)
        if tls:
            server.socket = tls.wrap_socket(
                server.socket, server_side=True, do_handshake_on_connect=False
            )
        server.handle_error = lambda *_: None
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()

        def stop():
            server.shutdown()
            server.server_close()

        self.callback(stop)
        return stop

    def dns(self, records):
        """Run CoreDNS on port 53 with these addresses by name. Other names do not exist."""
        lines = ["@ 1 IN SOA ns. admin. 1 1 1 1 1"]
        for name, addresses in records.items():
            lines += [f"{name}. 1 IN {'AAAA' if ':' in a else 'A'} {a}" for a in addresses]
        (self.folder / "zone").write_text("\n".join(lines) + "\n")
        (self.folder / "Corefile").write_text(".:53 {\n file zone\n}\n")
        return self.start([programs.find("coredns")], cwd=self.folder)
