"""Values that parsers tend to get wrong, which byte flips alone would seldom reach."""

import re

AWKWARD = [
    *(b"", b"0", b"-1", b"1e999", b"1e308", b"1e-320", b"nan", b"inf", b"9" * 19, b"9" * 400, b"9" * 5000, b"0x10"),
    *(b"\0", b"\xff\xfe", b"\r", b"\xc2\xb2", b"\xd9\xa3", b"\xe2\x80\xa8", b"&#0;", b"&#xD800;", b"&#1114112;"),
    *(b"<!--", b"<![CDATA[", b"]]>", b"<a>", b"</a>", b"..", b"/", b"[", b"(" * 1200, b"{", b'"', b"\\", b"\3"),
]
PIECE = re.compile(rb"<[^<>]*>|[\w.]+|.", re.DOTALL)
