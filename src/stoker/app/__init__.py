"""What a Python job needs on a volunteer's machine: progress, checkpoints, its card, and a way to stop in good order.

    from stoker import app

    task = app.start()
    done = int(task.load() or 0)
    for step in range(done, 1000):
        ...
        task.progress((step + 1) / 1000)
        if task.checkpoint_due:
            task.save(b"%d" % (step + 1))
        if task.quit_requested:
            raise SystemExit

The same script runs under a BOINC client, under `stoker run`, and by hand. Standard library only.
"""

from stoker.app._task import Task, start

__all__ = ["Task", "start"]
