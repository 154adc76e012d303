"""From a paper to hypothesis files."""

import io
import threading
from contextlib import nullcontext
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from importlib import import_module
from pathlib import Path

import pypdf
import pytest
from click.testing import CliRunner

import holdsup
from holdsup._agent.hypothesis import read_hypothesis
from holdsup._agent.paper import read_paper
from holdsup._cli import main
from holdsup._sources.references import bundled_baselines, idea_reference

LEDGER = Path(".holdsup/ledger/proposals/1")


def pdf(text):
    stream = f"BT /F1 12 Tf 20 50 Td ({text}) Tj ET"
    objects = [
        "<< /Type /Catalog /Pages 2 0 R >>",
        "<< /Type /Pages /Kids [3 0 R] /Count 1 >>",
        "<< /Type /Page /Parent 2 0 R /MediaBox [0 0 300 99] /Contents 4 0 R /Resources "
        "<< /Font << /F1 << /Type /Font /Subtype /Type1 /BaseFont /Helvetica >> >> >> >>",
        f"<< /Length {len(stream)} >>\nstream\n{stream}\nendstream",
    ]
    body, table = "%PDF-1.4\n", "xref\n0 5\n0000000000 65535 f \n"
    for number, content in enumerate(objects, 1):
        table += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{content}\nendobj\n"
    end = f"trailer\n<< /Size 5 /Root 1 0 R >>\nstartxref\n{len(body)}\n%%EOF\n"
    return (body + table + end).encode()


@pytest.fixture(autouse=True)
def arxiv(tmp_path, monkeypatch):
    """A loopback stand-in, so that no test here can reach the real one."""
    for name in ("1711.05101v3", "cs/0112017"):
        (path := tmp_path / "served/pdf" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pdf("Decay the weights"))
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "served")
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("HOLDSUP_ARXIV_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield
        server.shutdown()


@pytest.fixture
def answering(scripted):
    """An agent that gives one answer, and another once it has been told of errors."""

    def agent(first, repaired=None):
        Path("paper.md").write_text("# On shrinkage {of braces}")
        return scripted(f"print({repaired or first!r} if '# Repair' in prompt else {first!r})")

    return agent


def test_the_command_writes_a_complete_file(answering, proposal):
    agent = answering(f"Here is one, in <hypothesis> tags:\n```\n{proposal}\n```\nGood luck!")
    result = CliRunner().invoke(main, ["propose", "paper.md", "--agent", agent])
    assert result.stdout == "hypotheses/ridge-shrink-the-outputs.md\n"
    assert "with your rights" in result.stderr
    written = read_hypothesis(Path(result.stdout.strip()))
    assert written.formulas == [r"L = \frac{1}{n} \sum (\hat y - y)^2 + \beta \hat y^2"]
    assert (written.track, written.novelty, written.proposed_by_model) == ("tabular", 0, True)
    assert written.repeats is None
    assert "# On shrinkage {of braces}" in (LEDGER / "round-1/prompt.md").read_text()


@pytest.mark.parametrize(
    ("old", "new", "error"),
    [
        ("track: tabular", "track: evil.py", "There is no track 'evil.py'"),
        ("track: tabular", "track: tabular\nmargin: 0", "`margin` is not yours to set"),
        ("track: tabular", "track: tabular\nbaseline: x.py", "no bundled baseline 'x.py'"),
        ("difficulty: 1\n", "", "`difficulty` is missing"),
        ("usefulness: 4", "usefulness: high", "`usefulness`: Input should be a valid number"),
        ("falls by 5%", "falls", "holds no number"),
        ("</hypothesis>", "", "has no block of the form"),
    ],
)
def test_invalid_output_goes_back_with_its_errors(answering, proposal, old, new, error):
    (path,) = holdsup.propose("paper.md", agent=answering(proposal.replace(old, new), proposal))
    assert error in (LEDGER / "round-2/prompt.md").read_text().partition("<error>")[2]
    assert read_hypothesis(path).track == "tabular"


@pytest.mark.parametrize("code", ["", "print('rubbish')", "print(prompt)"])
def test_repairs_are_bounded(scripted, code):
    Path("paper.md").write_text("A paper.")
    with pytest.raises(holdsup.HoldsupError, match="no valid hypothesis in 2 calls"):
        holdsup.propose("paper.md", agent=scripted(code), repairs=1)
    assert len(list(LEDGER.glob("round-*"))) == 2
    assert not list(Path("hypotheses").iterdir())


def test_the_valid_part_survives_a_repair_that_fails(answering, proposal, capsys):
    agent = answering(proposal + "<hypothesis>Only a title</hypothesis>", "Sorry.")
    paths = holdsup.propose("paper.md", agent=agent, repairs=1)
    assert [read_hypothesis(path).title for path in paths] == ["Ridge: shrink the outputs"]
    assert "only the valid part" in capsys.readouterr().err


def test_an_agent_may_find_nothing(answering):
    with pytest.raises(holdsup.HoldsupError, match=r"no idea to test in paper\.md: A recipe"):
        holdsup.propose("paper.md", agent=answering("<nothing>A recipe.</nothing>"))


def test_repeats_are_flagged_and_nothing_is_overwritten(answering, proposal, capsys):
    (first,) = holdsup.propose("paper.md", agent=answering(proposal))
    first.write_text("My own notes.")  # the ledger still knows it
    title, text = "Ridge: shrink the outputs", "Penalise large outputs, which should trade"
    reworded = proposal.replace(title, "Shrinking outputs").replace("Penalise", "By penalizing")
    other = proposal.replace(title, "Average the weights").replace(
        f"{text} variance for bias when rows are scarce", "End on the mean of the last iterates"
    )
    paths = holdsup.propose("paper.md", agent=answering(proposal + reworded + other + proposal))
    assert [read_hypothesis(path).repeats for path in paths] == [title, title, None]
    assert (paths[0].stem, first.read_text()) == (f"{first.stem}-2", "My own notes.")
    assert capsys.readouterr().err.count("repeats the stored") == 2


@pytest.mark.parametrize(
    "given",
    [
        "1711.05101v3",
        "arXiv:1711.05101v3",
        "https://arxiv.org/abs/1711.05101v3",
        "arxiv.org/pdf/1711.05101v3.pdf",
        "cs/0112017",
        "arXiv:1711.05101v3 [cs.LG]",
        "arXiv:1711.05101v3  [cs.LG]  4 Jan 2019",
        "10.48550/arXiv.cs/0112017",
        "doi:10.48550/ARXIV.1711.05101v3",
        "https://doi.org/10.48550/arXiv.1711.05101v3",
    ],
)
def test_an_arxiv_id_is_downloaded(given):
    assert read_paper(given).text.strip() == "Decay the weights"


def test_a_download_is_credited(answering, proposal):
    (path,) = holdsup.propose("1711.05101v3", agent=answering(proposal))
    assert read_hypothesis(path).source_url == "https://arxiv.org/abs/1711.05101v3"


@pytest.mark.parametrize("password", ["", "secret"])
def test_an_encrypted_paper_is_read_unless_it_needs_a_password(tmp_path, password):
    writer = pypdf.PdfWriter(clone_from=io.BytesIO(pdf("Decay the weights")))
    writer.encrypt(password, "the publisher's", algorithm="AES-128")
    writer.write(path := tmp_path / "paper.pdf")
    with (
        pytest.raises(holdsup.HoldsupError, match="needs a password") if password else nullcontext()
    ):
        assert read_paper(path).text.strip() == "Decay the weights"


def test_two_papers_ideas_of_one_title_are_filed_apart(answering, proposal):
    agent = answering(proposal)
    Path("other.md").write_text("Another paper.")
    first, second = (holdsup.propose(paper, agent=agent)[0] for paper in ("paper.md", "other.md"))
    assert [(h.name, h.paper) for h in map(read_hypothesis, (first, second))] == [
        ("ridge-shrink-the-outputs", "paper.md"),
        ("ridge-shrink-the-outputs-2", "other.md"),
    ]


def test_ideas_of_one_title_in_one_answer_are_filed_apart(answering, proposal):
    other = proposal.replace("Penalise large", "Reward large")
    paths = holdsup.propose("paper.md", agent=answering(proposal + proposal + other))
    names = [read_hypothesis(path).name for path in paths]
    assert names == ["ridge-shrink-the-outputs", "ridge-shrink-the-outputs-2"]


@pytest.mark.parametrize("name", bundled_baselines())
def test_a_hypothesis_may_name_a_bundled_baseline(answering, proposal, name):
    answer = proposal.replace("track: tabular", f"track: dynamics\nbaseline: {name}")
    (path,) = holdsup.propose("paper.md", agent=answering(answer))
    assert f"- `{name}`: " in (LEDGER / "round-1/prompt.md").read_text()
    home = idea_reference(read_hypothesis(path).baseline)
    assert hasattr(import_module(home.module), home.attribute or "holdsup")


def test_latex_brings_its_own_parts_only(tmp_path):
    (tmp_path / "paper").mkdir()
    (tmp_path / "private.tex").write_text("private")
    (tmp_path / "paper/part.tex").write_text(r"5\% gain \input{main}")
    (tmp_path / "paper/main.tex").write_text("\\input{part}% aside\n\\include{../private}")
    text = read_paper(tmp_path / "paper/main.tex").text
    assert text == "5\\% gain \\input{main}\n\\include{../private}"


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("1234.56789", None, "Cannot download .* 404"),
        ("absent.pdf", None, "neither a file nor an arXiv id"),
        ("scan.PDF", pdf(""), "run OCR"),
        ("broken.pdf", b"<html>", "Cannot read broken.pdf as a PDF"),
        ("paper.docx", b"PK\x03\x04\xff\xfe", "not UTF-8 text"),
        ("book.txt", b"x" * 500_001, "over 500,000 characters"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unusable_paper_is_told_why(scripted, name, content, cause):
    if content:
        Path(name).write_bytes(content)
    with pytest.raises(holdsup.HoldsupError, match=cause):
        holdsup.propose(name, agent=scripted(""))
