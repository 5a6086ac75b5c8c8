"""Fill in a config file. The marks are `@@name@@`, as such files use `$`, `%` and `{}`."""

import re

_MARK = re.compile(r"@@(\w+)@@")


def fill(text: str, **values: object) -> str:
    """Values are not quoted: pass only what a setting's type has validated."""
    return _MARK.sub(lambda mark: str(values[mark[1]]), text)
