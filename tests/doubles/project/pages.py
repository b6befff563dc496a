"""Everything that the project serves but the scheduler: the master page, accounts, notices, downloads and uploads."""

import email.utils
import hashlib
import html
import re
from urllib.parse import parse_qsl, unquote, urlsplit

from tests.doubles.project.markup import Markup, element, fields
from tests.doubles.project.records import PLATFORM
from tests.doubles.project.scheduler import gzipped
from tests.doubles.project.server import Answer

_DECLARATION = '<?xml version="1.0" encoding="ISO-8859-1" ?>\n'


def master(project, call):
    return f"<html>\n<h1>{project.name}</h1>\n<!--\n<scheduler>{project.url}cgi</scheduler>\n-->\n</html>\n"


def config(project, call):
    record = {"name": project.name, "master_url": project.url, "web_rpc_url_base": project.url, "min_passwd_length": 6}
    return _DECLARATION + element("project_config", record | {"platforms": {"platform": {"platform_name": PLATFORM}}})


def account(project, call):
    address = urlsplit(call.target)
    query = dict(parse_qsl(address.query))
    login = query.get("email_addr", "").lower(), query.get("passwd_hash", "")
    creating = address.path.endswith("create_account.php")
    key = next((key for key, (known, _) in project.accounts.items() if known == login[0]), None)
    if key is None and not creating:
        return _account_error(-136, "Not found")
    if key is None:
        if "@" not in login[0]:
            return _account_error(-205, "Invalid email address")
        key = hashlib.md5(login[0].encode()).hexdigest()
        project.accounts[key] = login
    if project.accounts[key] != login:
        return _account_error(-137, "Email address is taken") if creating else _account_error(-206, "Invalid password")
    return _DECLARATION + element("account_out", {"authenticator": key})


def _account_error(number, text):
    return _DECLARATION + element("error", {"error_num": number, "error_msg": text})


def notices(project, call):
    items = [
        {"title": html.escape(title), "link": project.url, "guid": f"{project.url}news/{number}"}
        | {"description": f"<![CDATA[\n{text}\n]]>", "pubDate": email.utils.formatdate(time, usegmt=True)}
        for number, (title, text, time) in enumerate(project.news)
    ]
    channel = fields(channel={"title": f"{project.name} notices", "item": items})
    return f'{_DECLARATION}<rss version="2.0">\n{channel}</rss>\n'


def download(project, call):
    name = unquote(urlsplit(call.target).path.split("/", 3)[3])
    if not (file := project.files.get(name) or project.files.get(name.removesuffix(".gz"))):
        return Answer(status=404)
    content = file.content if name == file.name else gzipped(file)
    if asked := re.fullmatch(r"bytes=(\d+)-", call.headers.get("Range", "")):
        start, size = int(asked[1]), len(content)
        if start >= size:
            return Answer(status=416, headers={"Content-Range": f"bytes */{size}"})
        return Answer(content[start:], 206, {"Content-Range": f"bytes {start}-{size - 1}/{size}"})
    if file.gzip == "encoding" and "gzip" in call.headers.get("Accept-Encoding", ""):
        return Answer(gzipped(file), headers={"Content-Encoding": "gzip"})
    return Answer(content)


def upload(project, call):
    """Stricter than the stock handler: it also checks the MD5."""
    head, _, data = call.body.partition(b"\n<data>\n")
    request = Markup(head.decode(errors="replace"))
    if name := request.text("get_file_size"):
        return _upload_reply(0, file_size=len(project.uploads.get(name, b"")))
    name, offset = request.text("name"), int(request.number("offset"))
    certificate = project.upload_certificate(name, int(request.number("max_nbytes")))
    if request.text("xml_signature").split() != certificate.split():
        return _upload_reply(-1, message="invalid signature")
    if request.number("nbytes") > request.number("max_nbytes"):
        return _upload_reply(-1, message="file is too large")
    if offset > len(stored := project.uploads.get(name, b"")):
        return _upload_reply(1, message="offset is past the stored bytes")
    project.uploads[name] = stored = stored[:offset] + data
    if len(stored) < request.number("nbytes"):
        return _upload_reply(1, message="data ended early")
    if hashlib.md5(stored).hexdigest() != request.text("md5_cksum"):
        del project.uploads[name]
        return _upload_reply(-1, message="wrong MD5")
    return _upload_reply(0)


def _upload_reply(status, **more):
    return element("data_server_reply", {"status": status, **more})
