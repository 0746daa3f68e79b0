"""Models on the Hugging Face Hub, named `hf://OWNER/REPO[@REVISION]/FILE.onnx`."""

import posixpath
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast
from urllib.parse import unquote

from ..support.errors import TegulaError

_SCHEME = "hf:/"  # `pathlib` drops the second slash.
_ADDRESS = re.compile(
    r"hf://?(?P<repository>[^/@]+/[^/@]+)"
    r"(?:@(?P<revision>refs/(?:pr|convert)/[^/]+|[^/]+))?"
    r"/(?P<file>.+\.(?i:onnx))"
)


def is_on_hub(path: Path) -> bool:
    return path.as_posix().startswith(_SCHEME)


@dataclass(frozen=True)
class HubFile:
    repository: str
    revision: str | None
    file: str

    @staticmethod
    def named(path: Path) -> "HubFile":
        if not (match := _ADDRESS.fullmatch(path.as_posix())):
            form = "hf://OWNER/REPO/FILE.onnx, or hf://OWNER/REPO@REVISION/FILE.onnx"
            written = path.as_posix().replace(_SCHEME, "hf://", 1)
            raise TegulaError(f"a model on the Hub is named {form}", written)
        revision = match["revision"] and unquote(match["revision"])
        return HubFile(match["repository"], revision, match["file"])

    def __str__(self) -> str:
        revision = f"@{self.revision}" if self.revision else ""
        return f"hf://{self.repository}{revision}/{self.file}"

    def at_commit_of(self, fetched: Path) -> "HubFile":
        """A branch may move between two downloads. The cache has it as COMMIT/FILE."""
        return replace(self, revision=fetched.parts[-1 - len(Path(self.file).parts)])

    def fetch_neighbour(self, location: str) -> Path:
        """The file at this path from this one's folder."""
        return replace(self, file=posixpath.join(posixpath.dirname(self.file), location)).fetch()

    def fetch(self) -> Path:
        """Its path in the Hub's cache, which is downloaded to unless it is up to date."""
        try:
            import huggingface_hub as hub
        except ImportError:
            message = "a model on the Hub needs huggingface_hub: pip install 'tegula[hub]'"
            raise TegulaError(message, str(self)) from None
        try:
            download = cast(Any, hub).hf_hub_download  # Its annotations are incomplete.
            return Path(download(self.repository, self.file, revision=self.revision))
        except Exception as error:  # Its HTTP client's errors share no base with its own.
            raise TegulaError(self._explained(error), str(self)) from None

    def _explained(self, error: Exception) -> str:
        from huggingface_hub import errors

        repository = f"the repository {self.repository}"
        match error:
            case errors.GatedRepoError():
                return f"{repository} is gated: ask for access on the Hub, and set HF_TOKEN"
            case errors.RepositoryNotFoundError():
                return f"{repository} does not exist, or is private and needs HF_TOKEN"
            case errors.RevisionNotFoundError():
                return f"{repository} has no revision '{self.revision}'"
            case errors.LocalEntryNotFoundError():
                cause = _first_line(error.__cause__ or error)
                return f"'{self.file}' is not in the cache, and the Hub did not give it: {cause}"
            case errors.EntryNotFoundError():
                return f"{repository} has no file '{self.file}'"
            case _:
                return f"cannot download '{self.file}': {_first_line(error)}"


def _first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
