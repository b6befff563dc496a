def tags(**values):
    """Each on a line of its own. A dict is a tag that holds more, and a list is a repeated tag."""
    return "\n".join(
        f"<{tag}>{tags(**each) if isinstance(each, dict) else each}</{tag}>"
        for tag, value in values.items()
        for each in (value if isinstance(value, list) else [value])
    )


def only_problem(reading, *, error):
    (problem,) = reading.problems
    assert problem.error == error
    assert (reading.value is None) == error
    return f"{problem.line}: {problem.text}"
