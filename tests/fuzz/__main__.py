"""`python -m tests.fuzz TARGET FOLDER [LIBFUZZER FLAGS]` runs atheris. FOLDER keeps the corpus and the findings."""

import sys
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["stoker"]):
    from tests.fuzz.targets import TARGETS

from tests.fuzz.mutation import AWKWARD

if len(sys.argv) < 3 or sys.argv[1] not in TARGETS:
    sys.exit(f"{__doc__}\nTargets: {', '.join(TARGETS)}")
program, name, folder, *flags = sys.argv
(corpus := Path(folder, name)).mkdir(parents=True, exist_ok=True)
for number, seed in enumerate(TARGETS[name].seeds):
    (corpus / f"seed{number}").write_bytes(seed)
words = Path(folder, "words")
words.write_text("".join('"{}"\n'.format("".join(map("\\x{:02x}".format, word))) for word in AWKWARD if word))
usual = [f"-dict={words}", f"-artifact_prefix={corpus}-", "-timeout=10", "-rss_limit_mb=1024", "-max_len=16384"]
atheris.Setup([program, str(corpus), *usual, *flags], TARGETS[name].__call__)
atheris.Fuzz()
