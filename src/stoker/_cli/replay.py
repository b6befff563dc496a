"""What `stoker simulate` prints about the moment in a bundle."""

from stoker._cli import rows
from stoker._cli.common import say
from stoker._doctor.replay import Replay
from stoker._wording import text


def say_replay(replay: Replay) -> None:
    machine = f"{text.count(replay.cores, 'core')}, {text.count(len(replay.devices), 'card')}"
    tasks = text.count(replay.tasks, "task")
    say(text.one_line(f"A bundle from stoker {replay.stoker}, with {machine} and {tasks}."))
    if not replay.running:
        say("No scheduler was running. This is the first step of one that is started there.")
    answers = rows.Answers()
    for card in replay.devices:
        answers.card(card.number, card.model, card.why, idle=card.idle)
        if not card.same:
            recorded = card.recorded.text if card.recorded else "nothing"
            say(f"  The replay differs. It was recorded as: {text.one_line(recorded)}")
    for waiting in replay.waiting:
        say(text.one_line(text.waits(waiting.job, waiting.why.text)))
    for project, fetch in replay.fetch.items():
        for words, _ in rows.fetch_sentences(project, fetch):
            say(text.one_line(words))
