"""Checks a whole reply against what the client holds, before any of it is applied."""

from collections.abc import Iterator

from stoker._client.state import Project
from stoker._wire.records import File
from stoker._wire.reply import Reply
from stoker._wire.signatures import key_md5, key_problem, verify
from stoker._wire.soundness import Checked, quoted, record_problem


def reply_problem(project: Project, reply: Reply, unsigned_apps_ok: bool) -> str | None:
    return next(filter(None, _problems(project, reply, unsigned_apps_ok)), None)


def has_new_key(project: Project, reply: Reply) -> bool:
    return bool(reply.code_sign_key) and reply.code_sign_key.split() != project.facts.code_sign_key.split()


def differs(known: File, sent: File) -> bool:
    """Whether two descriptions of a download cannot be of the same bytes."""
    pairs = (known.md5_cksum, sent.md5_cksum), (known.nbytes, sent.nbytes)
    return not sent.upload_urls and any(ours and theirs and ours != theirs for ours, theirs in pairs)


def is_taken(project: Project, known: File, sent: File) -> bool:
    """Whether the name stands for other bytes, which have to stay."""
    return differs(known, sent) and not _is_replaceable(project, known)


def _problems(project: Project, reply: Reply, unsigned_apps_ok: bool) -> Iterator[str | None]:
    records: list[Checked | None] = [*reply.files, *reply.versions, *reply.workunits, *reply.results]
    yield from (record_problem(record) for record in (*records, reply.project_files) if record)
    if reply.hostid < 0:
        yield f"it has the absurd hostid {reply.hostid}"
    if has_new_key(project, reply):
        yield _key_problem(project.facts.code_sign_key, reply)
    files = dict(project.files)
    for file in reply.files:
        known = files.get(file.name)
        yield _clash(project, known, file) if known else None
        if known and known.users_own and project.facts.anonymous_platform:
            continue
        if not (known and known.file_signature) or file.file_signature:
            files[file.name] = file
    programs = [] if project.facts.anonymous_platform else [ref for each in reply.versions for ref in each.files]
    for name in dict.fromkeys(ref.file_name for ref in programs if ref.file_name in files):
        yield _program_problem(project, reply, files[name], unsigned_apps_ok)
    for result in reply.results:
        outputs = filter(None, (files.get(ref.file_name) for ref in result.files))
        if taken := next((file for file in outputs if file.users_own or file.file_signature), None):
            yield f"an output of {quoted(result.name)} would replace the program file {quoted(taken.name)}"


def _key_problem(held: str, reply: Reply) -> str | None:
    if problem := key_problem(reply.code_sign_key):
        return f"its signing key {problem}"
    if held and not verify(held, key_md5(reply.code_sign_key), reply.code_sign_key_signature):
        return "its signing key has changed, with no valid signature by the old key"
    return None


def _clash(project: Project, known: File, sent: File) -> str | None:
    name = quoted(sent.name)
    if known.users_own:
        return f"the output {name} would replace one of the user's own files" if sent.upload_urls else None
    if sent.upload_urls and (known.signature_required or known.file_signature):
        return f"the program file {name} is also named as an output"
    if is_taken(project, known, sent) and (known.file_signature or sent.file_signature):
        return f"the program file {name} is known already, with other contents"
    return None  # an input whose name is taken costs only its own task


def _is_replaceable(project: Project, file: File) -> bool:
    """A download that failed left nothing behind. A sticky file or a picture is free while no task needs it."""
    pictures = project.facts.project_files.files if project.facts.project_files else ()
    if file.status < 0:
        return True
    return (file.sticky or any(ref.file_name == file.name for ref in pictures)) and not any(
        ref.file_name == file.name
        for holders in (project.versions, project.workunits, project.results)
        for holder in holders.values()
        for ref in holder.files
    )


def _program_problem(project: Project, reply: Reply, file: File, unsigned_apps_ok: bool) -> str | None:
    name = quoted(file.name)
    if file.upload_urls:
        return f"the program file {name} is also named as an output"
    if unsigned_apps_ok:
        return None
    if not file.file_signature:
        return f"the program file {name} has no signature"
    if not (reply.code_sign_key or project.facts.code_sign_key):
        return f"there is no signing key to check the signature of {name}"
    return None
