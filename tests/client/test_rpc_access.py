"""Who may talk to the client, and how requests are framed."""

import asyncio
import contextlib
import hashlib
import http.client
import re
import socket
import stat
import subprocess
from types import SimpleNamespace

import psutil
import pytest

from stoker._client.rpc import access as guarding
from stoker._client.rpc.connection import Connection
from tests.support import net
from tests.support.boinc import GuiConnection, require
from tests.support.command import eventually

rig = net.rig
OTHER_HOST = "127.0.0.2"  # only 127.0.0.1 counts as this machine
SUSPEND = "<set_run_mode><never/></set_run_mode>"


def wrapped(body):
    return f"<boinc_gui_rpc_request>\n{body}\n</boinc_gui_rpc_request>\n\x03".encode()


def connect_from(address, port):
    connection = GuiConnection.__new__(GuiConnection)
    connection.socket = socket.create_connection(("127.0.0.1", port), timeout=45, source_address=(address, 0))
    return contextlib.closing(connection)


def replies(connection, count):
    data = b""
    while data.count(b"\x03") < count and (more := connection.socket.recv(1 << 16)):
        data += more
    return data.decode().split("\x03")[:-1]


def addresses(client):
    sockets = psutil.Process(client.process.pid).net_connections("tcp")
    return {each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN}


def task_mode(volunteer):
    return volunteer.rpc("get_cc_status").findtext("cc_status/task_mode")


def post(volunteer, body, method="POST", **headers):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", volunteer.port, timeout=45)) as connection:
        connection.request(method, "/", body, {name.replace("_", "-"): value for name, value in headers.items()})
        response = connection.getresponse()
        assert not response.getheader("Access-Control-Allow-Origin")
        return response.status, response.read().decode()


def test_a_new_client_listens_on_loopback_and_takes_orders_only_after_login(volunteer):
    client = volunteer.start()
    assert {"127.0.0.1"} <= addresses(client) <= {"127.0.0.1", "::1"}
    assert stat.S_IMODE((volunteer.dir / "gui_rpc_auth.cfg").stat().st_mode) == 0o600
    assert re.fullmatch("[0-9a-f]{32}", volunteer.password)

    with volunteer.connect() as connection:
        assert "<cc_status>" in connection.ask("<get_cc_status/>")
        assert "<unauthorized/>" in connection.ask(SUSPEND)
        assert "<cc_status>" in connection.ask("<get_cc_status />")
        assert "<unauthorized/>" in connection.ask("<get_proxy_settings/>")
        assert connection.socket.recv(1) == b""
    with volunteer.connect() as connection:
        assert not connection.log_in("a guess")
        assert connection.socket.recv(1) == b""
    with volunteer.connect() as connection:
        without_nonce = hashlib.md5(volunteer.password.encode()).hexdigest()
        assert "<unauthorized/>" in connection.ask(f"<auth2><nonce_hash>{without_nonce}</nonce_hash></auth2>")
    with connect_from(OTHER_HOST, volunteer.port) as connection, pytest.raises(ConnectionError):
        connection.ask("<auth1/>")
    client.says(f"Refused a connection from {OTHER_HOST}")
    assert task_mode(volunteer) == "2"


def test_requests_may_be_split_or_sent_ahead_and_bad_ones_get_an_error(volunteer):
    volunteer.start()
    with volunteer.connect() as connection, volunteer.connect() as other:
        assert connection.log_in(volunteer.password)
        request = wrapped("<get_message_count/>")
        connection.socket.sendall(request[:30])
        assert "<server_version>" in other.ask("<exchange_versions/>")
        later = ["<fly/>", "", "<set_run_mode><never/><duration>soon</duration></set_run_mode>", "<set_cc_config>"]
        connection.socket.sendall(request[30:] + b"".join(map(wrapped, later)))
        assert [reply.splitlines()[1].partition(">")[2] for reply in replies(connection, 5)][1:] == [
            "unrecognized op: fly</error>",
            "The request names no operation</error>",
            "&lt;duration&gt; holds `soon`, not a number</error>",
            "&lt;set_cc_config&gt; is never closed</error>",
        ]
        other.socket.sendall(b"<" * 100_001)
        assert "longer than 100,000 bytes" in replies(other, 1)[0]
        assert other.socket.recv(1) == b""
    assert (volunteer.dir / "cc_config.xml").exists()
    assert task_mode(volunteer) == "2"


def test_idle_and_stuck_peers_hold_up_nobody(volunteer):
    client = volunteer.start()
    with contextlib.ExitStack() as stack:
        manager = stack.enter_context(volunteer.connect())
        assert manager.log_in(volunteer.password)
        idle = [stack.enter_context(volunteer.connect()) for _ in range(80)]
        idle[-1].socket.sendall(wrapped("<get_state/>") * 1000)  # and it reads none of the replies
        assert task_mode(volunteer) == "2"
        assert "<success/>" in manager.ask(SUSPEND)
        assert idle[0].socket.recv(1) == b""
        volunteer.stop(client)


def test_a_party_that_keeps_guessing_waits_and_is_never_locked_out(rig, monkeypatch):
    def proves(address, password):
        return rig.run(access.proves(address, hashlib.md5(f"nonce{password}".encode()).hexdigest(), "nonce"))

    async def sleep(seconds):
        clock.append(clock[-1] + seconds)

    (rig.root / "gui_rpc_auth.cfg").write_text("right")
    access, clock = guarding.Access(rig.context), [0.0]
    monkeypatch.setattr(guarding, "time", SimpleNamespace(monotonic=lambda: clock[-1]))
    monkeypatch.setattr(guarding, "asyncio", SimpleNamespace(sleep=sleep))
    assert not any(proves(OTHER_HOST, guess) for guess in range(130))
    assert all(proves("127.0.0.1", "right") for _ in range(100))
    assert clock[-1] == 50
    assert proves(OTHER_HOST, "right")


def test_a_flood_of_requests_waits_and_holds_up_neither_a_login_elsewhere_nor_the_owner(rig, monkeypatch):
    async def answered(*peers):
        talks = []
        for address, logged_in in peers:
            sent, reader = [], asyncio.StreamReader()
            reader.feed_data(wrapped("<auth1/>") * 3)
            writer = SimpleNamespace(
                write=sent.append,
                get_extra_info={"peername": (address, 1)}.get,
                drain=lambda: asyncio.sleep(0),
                is_closing=bool,
            )
            connection = Connection(SimpleNamespace(close=list), access, writer, local=True)
            connection.logged_in = logged_in
            talks.append((sent, asyncio.create_task(connection.serve(reader))))
        for _ in range(100):
            await asyncio.sleep(0)
        for _, talk in talks:
            talk.cancel()
        return [len(sent) for sent, _ in talks]

    monkeypatch.setattr(guarding, "_REQUESTS", (4, 1000))
    access = guarding.Access(rig.context)
    peers = ("127.0.0.1", False), ("127.0.0.1", False), ("127.0.0.1", True), (OTHER_HOST, False)
    assert rig.run(answered(*peers)) == [2, 2, 3, 3]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_the_list_of_hosts_is_read_however_it_was_saved(rig, encoding):
    (rig.root / "remote_hosts.cfg").write_bytes(f"{OTHER_HOST}\r\n".encode(encoding))
    assert rig.run(guarding.Access(rig.context).admits_remote(OTHER_HOST))


def test_a_listed_host_may_connect_but_gets_nothing_without_login(volunteer):
    volunteer.write("gui_rpc_auth.cfg", " open sesame \nsecond line\n")
    volunteer.write("remote_hosts.cfg", f"# 127.0.0.3\n\n{OTHER_HOST}\n")
    client = volunteer.start(wait=False)
    eventually(lambda: "0.0.0.0" in addresses(client), "the port")
    with connect_from(OTHER_HOST, volunteer.port) as connection:
        assert "<unauthorized/>" in connection.ask("<get_state/>")
        assert connection.log_in("open sesame")
        assert "<success/>" in connection.ask(SUSPEND)
    with connect_from("127.0.0.3", volunteer.port) as connection, pytest.raises(ConnectionError):
        connection.ask("<auth1/>")


def test_an_empty_password_needs_no_login_and_keeps_remote_access_off(volunteer):
    volunteer.write("gui_rpc_auth.cfg", "\n")
    volunteer.cc_config(allow_remote_gui_rpc=1)
    client = volunteer.start()
    with volunteer.connect() as connection:
        assert "<success/>" in connection.ask(SUSPEND)
    assert addresses(client) <= {"127.0.0.1", "::1"}
    with connect_from(OTHER_HOST, volunteer.port) as connection, pytest.raises(ConnectionError):
        connection.ask("<auth1/>")
    assert any("Remote access is off" in notice for notice in volunteer.notices())


def test_the_client_does_not_start_without_its_password_or_its_port(volunteer):
    volunteer.stoker.obey_permissions()
    (password := volunteer.write("gui_rpc_auth.cfg", "secret")).chmod(0)
    client = volunteer.start(wait=False)
    assert client.process.wait(60) != 0
    assert f"Cannot use the password file {password}: Permission denied" in client.output

    password.chmod(0o600)
    with socket.create_server(("127.0.0.1", volunteer.port)):
        client = volunteer.start(wait=False)
        assert client.process.wait(60) != 0
    assert f"Cannot listen on port {volunteer.port}: Address already in use" in client.output


def test_boinccmd_reaches_the_unix_socket_in_a_deep_folder_after_a_crash(volunteer):
    require("boinccmd", "boinc-client")
    volunteer.dir = volunteer.dir.rename(volunteer.dir.with_name("deep" * 30))
    volunteer.kill(volunteer.start())
    client = volunteer.start(flags=["--gui_rpc_unix_domain"], wait=False)

    def obeys(order):
        return not subprocess.run(["boinccmd", "--unix_domain", order], cwd=volunteer.dir, timeout=60).returncode

    eventually(lambda: obeys("--network_available"), "the socket")
    assert not addresses(client)
    assert obeys("--quit")
    client.ends()
    assert not (volunteer.dir / "boinc_socket").exists()


def test_tools_may_use_http_and_web_pages_may_not(volunteer):
    volunteer.start()
    look, order = wrapped("<get_cc_status/>")[:-1], wrapped(SUSPEND)[:-1]
    assert "<cc_status>" in post(volunteer, look)[1]
    assert "<unauthorized/>" in post(volunteer, order)[1]
    assert post(volunteer, look, Origin="https://page.example")[0] == 403
    assert post(volunteer, look, Host="page.example:31416")[0] == 403
    assert post(volunteer, None, method="OPTIONS")[0] == 403

    key, salt = re.findall(r">(\w+)</auth_", post(volunteer, wrapped("<get_auth_id/>")[:-1])[1])
    signed = {"Auth_ID": key, "Auth_Seqno": "1"}
    signed["Auth_Hash"] = hashlib.md5(f"1{volunteer.password}{salt}".encode() + order).hexdigest()
    assert "<unauthorized/>" in post(volunteer, wrapped("<quit/>")[:-1], **signed)[1]
    assert task_mode(volunteer) == "2"
    assert "<success/>" in post(volunteer, order, **signed)[1]
    assert task_mode(volunteer) == "3"
    assert "<unauthorized/>" in post(volunteer, order, **signed)[1]
