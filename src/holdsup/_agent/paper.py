"""From a file or an arXiv id to a paper's text."""

import io
import os
import re
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path
from urllib.request import Request, urlopen

from holdsup._errors import HoldsupError, import_extra
from holdsup._files import reading
from holdsup._version import __version__

MOST_BYTES, MOST_CHARACTERS = 50 << 20, 500_000

_ARXIV = "https://arxiv.org"
_ARXIV_ID = re.compile(
    r"(?:arxiv:\s*|(?:https?://)?(?:www\.|export\.)?arxiv\.org/(?:abs|pdf|html)/)?"
    r"((?:\d{4}\.\d{4,5}|[a-z-]+(?:\.[a-z]{2})?/\d{7})(?:v\d+)?)(?:\.pdf)?/?(?:[?#].*)?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Paper:
    name: str
    text: str
    url: str | None = None


def read_paper(given: str | Path) -> Paper:
    path = Path(given).expanduser()
    if path.is_file():
        paper = Paper(path.name, _file_text(path))
    elif match := _ARXIV_ID.fullmatch(str(given).strip()):
        name = f"arXiv:{match[1]}"
        import_extra("pypdf", "pdf")  # before the download, not after it
        paper = Paper(name, _pdf_text(_download(match[1]), name), f"{_ARXIV}/abs/{match[1]}")
    else:
        raise HoldsupError(
            f"{given} is neither a file nor an arXiv id. Give a text, Markdown, LaTeX or PDF file, "
            "or an id such as 1711.05101."
        )
    if not paper.text.strip():
        raise HoldsupError(f"{paper.name} holds no text. If it is a scan, run OCR on it first.")
    _refuse_long(paper.text, paper.name)
    return paper


def _refuse_long(text: str, name: str) -> None:
    if len(text) > MOST_CHARACTERS:
        raise HoldsupError(
            f"{name} has over {MOST_CHARACTERS:,} characters. Save the part that matters as text."
        )


def _file_text(path: Path) -> str:
    with reading(path, ", or as PDF"):
        if path.stat().st_size > MOST_BYTES:
            raise HoldsupError(f"{path.name} is over {MOST_BYTES >> 20} MB, too large for a paper.")
        if path.suffix.lower() == ".pdf":
            return _pdf_text(path.read_bytes(), path.name)
        if path.suffix.lower() == ".tex":
            return _latex(path.resolve(), path.resolve().parent, set())
        return path.read_text(encoding="utf-8-sig")


def _latex(path: Path, root: Path, seen: set[Path]) -> str:
    """Without comments, and with the parts that it inputs."""
    seen.add(path)

    def included(match: re.Match[str]) -> str:
        part = (root / f"{match[1].strip().removesuffix('.tex')}.tex").resolve()
        # The text goes to a model, so a paper must not pull in files from outside its folder.
        wanted = part.is_relative_to(root) and part.is_file() and part not in seen
        return _latex(part, root, seen) if wanted else match[0]

    text = re.sub(r"(?<!\\)%.*", "", path.read_text(encoding="utf-8-sig"))
    return re.sub(r"\\(?:input|include|subfile)\s*\{([^}]{1,200})\}", included, text)


def _pdf_text(content: bytes, name: str) -> str:
    pypdf, text = import_extra("pypdf", "pdf"), ""
    try:
        for page in pypdf.PdfReader(io.BytesIO(content)).pages:
            text += page.extract_text() + "\n\n"
            _refuse_long(text, name)
    except HoldsupError:
        raise
    except Exception as error:  # a damaged file can make pypdf raise nearly anything
        raise HoldsupError(f"Cannot read {name} as a PDF: {error}.") from error
    return text.encode(errors="replace").decode()  # broken fonts give lone surrogates


def _download(identifier: str) -> bytes:
    url = f"{os.environ.get('HOLDSUP_ARXIV_URL', _ARXIV).rstrip('/')}/pdf/{identifier}"
    try:
        request = Request(url, headers={"User-Agent": f"holdsup/{__version__}"})
        with urlopen(request, timeout=60) as response:
            content: bytes = response.read(MOST_BYTES + 1)
    except (OSError, ValueError, HTTPException) as error:
        raise HoldsupError(
            f"Cannot download {url}: {error}. Check the id, or download the PDF and name the file."
        ) from error
    if len(content) > MOST_BYTES:
        raise HoldsupError(f"{url} is over {MOST_BYTES >> 20} MB, too large for a paper.")
    return content
