"""Tries a file's addresses in turn. The file is given up only if none of them might do better later."""

from collections.abc import Awaitable, Callable, Sequence

from stoker._client.net.errors import BadAddress, Refused, WebError


async def in_turn(urls: Sequence[str], attempt: Callable[[str], Awaitable[None]]) -> None:
    passing: WebError | None = None
    refusal: Refused | None = None
    for url in dict.fromkeys(urls):
        try:
            return await attempt(url)
        except BadAddress as error:
            refusal = refusal or Refused(str(error))
        except Refused as error:
            refusal = refusal or error
        except WebError as error:
            passing = passing or error
    raise passing or refusal or Refused("the project gave no address for it")
