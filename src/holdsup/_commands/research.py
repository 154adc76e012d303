"""`research`: take papers to a published catalogue of verdicts."""

from pathlib import Path

from holdsup._agent.progress import papers_to_research
from holdsup._agent.proposals import check_count
from holdsup._agent.starting import judge_for
from holdsup._options.agents import ResearchOptions
from holdsup._options.budget import Time
from holdsup._options.declaring import takes
from holdsup._protocol.budget import AMPLE_BUDGET, budget_of
from holdsup._render.report import Report
from holdsup._runtime.deadline import Deadline
from holdsup._runtime.progress import meter_for


@takes(ResearchOptions)
def research(options: ResearchOptions) -> Report:
    """Have an agent propose and implement the ideas of papers, judge them, and publish them.

    `papers` are files, folders or arXiv ids, and the other arguments are the flags of
    `holdsup research`. The report is a series. Its `papers` say which of its `studies` came from
    each paper, and what was left out or failed. A repeated call goes on where the last one ended.

    >>> agent = "echo <nothing>It is a recipe.</nothing>"
    >>> report = holdsup.research("paper.txt", agent=agent, site="public", progress=False)
    >>> report.papers[0].omissions[0].reason
    'The agent found no idea to test: It is a recipe.'
    """
    limit, given = options.limit, options.papers
    deadline = Deadline(limit.seconds) if isinstance(limit, Time) else Deadline()
    if isinstance(limit, int):  # Refuse too few runs before the agent is called.
        budget_of(limit, None, default=AMPLE_BUDGET)
    check_count(options.count)
    for_studies = options.as_run("baseline", seed=options.seed or 0)
    papers = papers_to_research(
        [given] if isinstance(given, str | Path) else given,
        apart=[Path(options.store), Path(options.site).expanduser()],
        meter=meter_for(options.progress),
    )
    with judge_for(options, for_studies) as judge, judge.bench.store.explaining_failure():
        from holdsup._agent.research import Research
        from holdsup._agent.schedule import Schedule

        schedule = Schedule(options, judge, deadline)
        front_page = schedule.publish()
        report = Research(papers, options, judge, schedule).report()
    report.card = str(front_page)
    return Report._of(report)
