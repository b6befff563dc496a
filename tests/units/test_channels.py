"""The shared memory, from both ends."""

import contextlib
import mmap
import os

import pytest

from stoker._abi.channels import FILE_NAME, LONGEST_BYTES, QUIT, SUSPEND, Channel, Channels, Report, heartbeat


@pytest.fixture
def ends(tmp_path):
    with contextlib.closing(Channels.create(tmp_path)) as client, contextlib.closing(Channels.attach(tmp_path)) as app:
        yield client, app


def test_channel_holds_one_message_until_it_is_taken(ends):
    client, app = ends
    assert app.receive(Channel.CONTROL) is None
    assert client.send(Channel.CONTROL, SUSPEND)
    assert not client.send(Channel.CONTROL, QUIT)
    assert app.receive(Channel.CONTROL) == SUSPEND
    assert client.send(Channel.CONTROL, QUIT)
    assert [app.receive(Channel.CONTROL) for _ in range(2)] == [QUIT, None]


def test_app_that_maps_the_file_sees_the_stock_layout(ends, tmp_path):
    client, _ = ends
    with open(tmp_path / FILE_NAME, "r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
        assert memory[:] == bytes(8192)
        client.send(Channel.HEARTBEAT, heartbeat(4435968, 22746180000, network_suspended=False))
        assert memory[4096:].startswith(b"\1<heartbeat/><wss>4.435968e+06</wss><max_wss>2.274618e+10</max_wss>\0")
        memory[5120:6145] = b"\1" + b"\xe9" * 1023 + b"\1"
        assert client.receive(Channel.STATUS) == "é" * LONGEST_BYTES
        assert (memory[5120], memory[6144]) == (0, 1)


def test_message_that_would_spill_into_the_next_channel_is_refused(ends):
    client, app = ends
    with pytest.raises(ValueError, match="1023 bytes"):
        client.send(Channel.GRAPHICS, "x" * 1023)
    assert client.send(Channel.GRAPHICS, "x" * 1022)
    assert not app.full(Channel.HEARTBEAT)


def test_file_that_is_cut_short_reads_as_empty_channels(ends, tmp_path):
    os.truncate(tmp_path / FILE_NAME, 0)
    assert ends[0].receive(Channel.STATUS) is None


def test_process_of_an_earlier_start_has_no_share_in_the_next(ends, tmp_path):
    with contextlib.closing(Channels.create(tmp_path)) as client:
        ends[1].send(Channel.STATUS, "stale")
        assert client.receive(Channel.STATUS) is None


def test_status_is_read_in_exponent_form():
    text = "<current_cpu_time>2.486700e-02</current_cpu_time>\n<fraction_done>4.994127e-02</fraction_done>\n"
    assert Report.read(text) == Report(current_cpu_time=0.024867, fraction_done=0.04994127)


@pytest.mark.parametrize(("text", "fraction"), [("nan", 0), ("inf", 0), ("-1", 0), ("half", 0), ("", 0), ("1.5", 1)])
def test_fraction_that_makes_no_sense_is_brought_into_range(text, fraction):
    assert Report.read(f"<fraction_done>{text}</fraction_done>").fraction_done == fraction
