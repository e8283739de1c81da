"""What a check found, as its evidence record says it."""

import html
import json
from typing import Any

from . import _core


class Entry(dict[str, Any]):
    """A part of the record. Its fields are items, and attributes too."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None


class Result:
    """It is true only if the verdict is `pass`. A notebook shows its report."""

    def __init__(self, text: str, evidence: str) -> None:
        self.text = text
        self.json = evidence
        self.record: Entry = json.loads(evidence, object_hook=Entry)

    @property
    def verdict(self) -> str:
        return str(self.record["verdict"])

    @property
    def findings(self) -> list[Entry]:
        return list(self.record["findings"])

    @property
    def unsupported(self) -> list[Entry]:
        return list(self.record["unsupported"])

    def html(self) -> str:
        return _core.html(self.json)

    def __bool__(self) -> bool:
        return self.verdict == "pass"

    def __repr__(self) -> str:
        return self.text.rstrip()

    def _repr_html_(self) -> str:
        page = html.escape(self.html())
        return f'<iframe sandbox srcdoc="{page}" style="width:100%;height:40em;border:0"></iframe>'


class CheckError(_core.Error):
    """A graph did not pass its check, so there is no program. `result` says why."""

    def __init__(self, result: Result) -> None:
        super().__init__(result)
        self.result = result
