"""The HTTP API as another program would call it, against its own OpenAPI description."""

import hashlib
import json
import re
from pathlib import Path

import jsonschema
import msgspec
import pytest
from openapi_spec_validator import validate

from stoker._server.api import serving
from stoker._server.api.openapi import description
from stoker._submit.remote import Remote
from stoker._wire import signatures
from tests.support.command import eventually

SPEC = description()
CALLS = [(method.upper(), path) for path, methods in SPEC["paths"].items() for method in methods]
SAMPLES = {"batch": "sweep", "job": "1", "name": "out", "stream": "stderr", "kind": "in", "sha256": "0" * 64}


@pytest.fixture
def call(lab):
    def call(method, path, body=None, status=200, token=lab.token):
        """JSON must fit the description's schema for the call."""
        data = body if isinstance(body, bytes | None) else json.dumps(body).encode()
        answer = lab.server.ask(f"api/v1/{path}", data, {"Authorization": f"Bearer {token}"} if token else {}, method)
        assert answer.status == status, answer
        if answer.headers.get_content_type() != "application/json":
            assert status < 300
            return answer.body
        found = json.loads(answer.body)
        for known, template in CALLS:
            if known == method and re.fullmatch(re.sub(r"{\w+}", "[^/]+", template), f"/api/v1/{path}".split("?")[0]):
                responses = SPEC["paths"][template][method.lower()]["responses"]
                schema = responses.get(str(status), responses["default"])["content"]["application/json"]["schema"]
                jsonschema.validate(found, schema | {"components": SPEC["components"]})
        return found.get("error") if status >= 300 else found

    return call


def test_the_description_is_valid_and_each_of_its_calls_is_a_route_behind_a_token(lab, call):
    validate(call("GET", "openapi.json", token=None))
    assert not {"Release", "Batch", "Submission", "NewJob"} & SPEC["components"]["schemas"].keys()
    for method, template in CALLS:
        path = template.format(**SAMPLES)[1:]
        for token in (None, "guess", lab.token[:-1], "é"):
            call(method, path.removeprefix("api/v1/"), status=401, token=token)
        answer = lab.server.ask(path, None, {"Authorization": f"Bearer {lab.token}"}, method)
        assert answer.status in (200, 400, 404) and "no such" not in answer.text
    assert "no such DELETE call" in call("DELETE", "batches/sweep", status=404)


def test_a_token_is_stored_as_a_digest_and_ends_when_revoked(me, lab, call):
    place = lab.places["dir"]
    token = me("token", "create", "laptop", *place).strip()
    assert call("GET", "project", token=token) == {"url": None, "public": False, "key": None}
    assert token not in str(lab.with_db(lambda db: db.execute("SELECT * FROM token").fetchall()))
    assert "already" in me("token", "create", "laptop", *place, status=2)
    assert [each["name"] for each in me.json("token", "list", *place)] == ["tests", "laptop"]
    me("token", "revoke", "laptop", *place)
    call("GET", "project", token=token, status=401)
    assert "The project has tests" in me("token", "revoke", "laptop", *place, status=2)


def test_a_program_follows_a_batch_page_by_page_and_talks_to_a_job(me, lab, call):
    me("submit", me.native('grid.n = "1..5"'), *lab.places["url"])
    host = lab.host(cores=2)
    first, second = host.fetch(2)
    host.finish(first, stderr="<b>hello</b>")
    host.call(
        extra=f"<msg_from_host>\n<result_name>{second.name}</result_name>\n<time>5</time>\n<variety>v</variety>\nhalf\n</msg_from_host>\n"
    )
    eventually(lambda: call("GET", "batches")[0]["jobs"]["done"], "a job to be accepted")
    assert call("POST", "batches/sweep/cancel", {"jobs": ["n=4"]}) == {"count": 1}
    assert call("PUT", "batches/sweep/priority", {"priority": 3}) == call("GET", "batches/sweep")
    pages = [call("GET", f"batches/sweep/jobs?limit=2&after={after}") for after in (0, 2, 4)]
    assert [page["next"] for page in pages] == [2, 4, None]
    jobs = [job for page in pages for job in page["jobs"]]
    assert [job["state"] for job in jobs] == ["done", "running", "waiting", "failed", "waiting"]
    assert [job["name"] for job in call("GET", "batches/sweep/jobs?state=waiting")["jobs"]] == ["n=3", "n=5"]
    assert jobs[0]["outputs"] == [{"name": "out", "size": 12}]
    assert call("GET", "jobs/1/outputs/out") == b"answer to 1\n"
    assert b"<b>hello</b>" in call("GET", "jobs/1/logs/stderr")
    assert [(each["variety"], each["text"].strip()) for each in call("GET", "jobs/2/trickles")] == [("v", "half")]
    assert call("POST", "jobs/2/trickles", {"text": "go on"}) == {"count": 1}
    assert [each.text.strip() for each in host.call().trickles] == ["go on"]
    for name in ("..%2F..%2F..%2Fproject.db", "%2Fout", "out%00", "x" * 5000):
        assert "no accepted output" in call("GET", f"jobs/1/outputs/{name}", status=404)


def test_a_file_is_stored_only_under_its_own_hash(lab, call):
    key = f"in/{hashlib.sha256(b'content').hexdigest()}"
    assert "has the SHA-256" in call("PUT", f"files/{key}", b"conte", 400)
    assert call("POST", "files/missing", {"keys": [key]}) == {"keys": [key]}
    call("PUT", f"files/{key}", b"content", 204)
    assert call("POST", "files/missing", {"keys": [key]}) == {"keys": []}
    assert b"".join(lab.site.blobs.read(key)) == b"content"


def test_a_malformed_call_gets_its_cause_and_changes_nothing(me, lab, call, monkeypatch):
    me("submit", me.native(), *lab.places["url"])
    before, key = lab.contents(), signatures.new_key()
    resigned = {md5: signatures.sign(key, md5) for md5 in call("GET", "key/signatures")["files"]}
    own_word = signatures.sign(key, signatures.key_md5(public := signatures.public_text(key)))
    for method, path, body, cause in [
        ("POST", "batches/sweep/cancel", b"", "will not do"),
        ("POST", "batches/sweep/cancel", {"job": ["n=1"]}, "unknown field `job`"),
        ("POST", "batches/sweep/cancel", b'{"jobs": ["\xff"]}', "will not do"),
        ("PUT", "batches/sweep/priority", {"priority": 1 << 70}, "priority"),
        ("GET", "batches/sweep/jobs?limit=0", None, "limit"),
        ("GET", "batches/sweep/jobs?state=lost", None, "state"),
        ("POST", "files/missing", {"keys": ["up/1/0"]}, "keys[0]"),
        ("POST", "files/missing", {"keys": [f"in/{'0' * 64}\n"]}, "keys[0]"),
        ("POST", "announcements", {"batch": "../up"}, "cannot be the name of a batch"),
        ("POST", "batches", b"[" * 100_000, "Line 1 will not do"),
        ("PUT", "key", {"key": public, "signature": own_word, "files": resigned}, "not signed with the project's key"),
    ]:
        assert cause in call(method, path, body, 400)
    monkeypatch.setattr(serving, "LARGEST_JSON_BYTES", 10)
    assert "up to 10 bytes" in call("POST", "batches/sweep/cancel", {"jobs": None}, 413)
    assert lab.contents() == before


def test_all_of_a_batch_is_checked_when_it_arrives(me, lab, call, monkeypatch):
    me("submit", me.native(), *lab.places["url"])
    sound, publish = [], Remote.publish
    monkeypatch.setattr(Remote, "publish", lambda *given: sound.extend([given[1], *given[2]]) or publish(*given))
    me.write("data/a.txt", "a")
    me("submit", me.native('each_file = "data/*"\ngrid.n = [1, 2]', name="second"), *lab.places["url"])
    assert str(lab.folder.parent) not in str(before := lab.contents())

    def send(place, value, status=400):
        lines = part = json.loads(msgspec.json.encode(sound))
        *steps, last = [int(step) if step.isdigit() else step for step in place.split(".")]
        for step in steps:
            part = part[step]
        part[last] = value
        return call("POST", "batches", "".join(f"{json.dumps(line)}\n" for line in lines).encode(), status)

    program, other = "0.release.versions.0.files.0", signatures.new_key()
    wrong_md5 = msgspec.to_builtins(sound[0].release.versions[0].files[0])
    ours = signatures.read_private_key(Path(me.json("key", "show", *lab.places["url"])["file"]).read_text())
    wrong_md5["blob"]["md5"], wrong_md5["signature"] = "0" * 32, signatures.sign(ours, "0" * 32)
    for place, value, cause in [
        ("0.batch.name", "../second", "cannot be the name of a batch"),
        ("0.batch.cwd", "/", "folders of their own"),
        ("0.jobs", 3, "but 2 arrived"),
        ("0.key", signatures.public_text(other), "is not signed"),
        ("0.inputs", [], "not among the batch's inputs"),
        ("0.release.outputs", ["../out"], "not a path inside"),
        ("0.release.policy", {"quorum": 0}, "quorum comes to 0"),
        ("0.release.versions.0.platform", "a</platform>", "will not do as the platform"),
        ("0.release.versions.0.plan_class", {"os_pattern": "(a+)+$"}, "can take hours"),
        (f"{program}.name", "../app", "not a path inside"),
        (f"{program}.signature", signatures.sign(other, "0" * 32), "is not signed"),
        (f"{program}.blob.sha256", "0" * 64, "Upload it first"),
        (f"{program}.blob.sha256", "../x", "will not do as the SHA-256"),
        (program, wrong_md5, "does not have the MD5"),
        ("1.name", "../job", "must be a folder's name"),
        ("1.name", sound[2].name, "and unique"),
        ("1.key", msgspec.to_builtins(sound[2].key), "a key of its own"),
        ("2.work.line", "true", "no shell lines"),
        ("2.work.file.name", "/a.txt", "not a path inside"),
        ("0.release.policy.newer", 1, "does not know `release.policy.newer`. Upgrade"),
        ("0.release.versions.0.plan_class.newer", 1, "does not know `release.versions.plan_class.newer`"),
        ("2.work.newer", 1, "does not know `work.newer`"),
        ("2.work", 7, "Line 3 will not do"),
    ]:
        assert cause in send(place, value), place
    assert lab.contents() == before
    assert send("0.priority", 1, 200)["new"] == 0
