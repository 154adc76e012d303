"""From papers to studies: the agent does all its work, and only then is one seed drawn."""

import shutil
from collections.abc import Sequence
from dataclasses import replace

from holdsup._agent.calling import Agent
from holdsup._agent.dossier import Dossier, Lead, summary, surviving
from holdsup._agent.hypothesis import parse_hypothesis
from holdsup._agent.ledger import AgentLedger, Proposal
from holdsup._agent.paper import read_paper
from holdsup._agent.programme import Programme
from holdsup._agent.proposals import draw_hypotheses, question_of
from holdsup._agent.writing import failing, written
from holdsup._digest import digest
from holdsup._errors import HoldsupError
from holdsup._report import Caution, Omission, Report
from holdsup._runtime.deadline import OutOfTime
from holdsup._text import printable

_STANDING = ("frozen", "judging", "judged")
_AGENTS_SHARE = 0.5  # of a time: the rest is for judging what the agent has written by then
_SEED_GIVEN = "the study's seed was given with --seed, so the agent could have known it."


class Research:
    def __init__(
        self, dossiers: Sequence[Dossier], agent: Agent, count: int, programme: Programme
    ) -> None:
        self._dossiers, self._agent, self._count = dossiers, agent, count
        self._programme, self._meter, self._store = (
            programme,
            programme.meter,
            programme.judge.store,
        )
        self._ledger = AgentLedger(self._store.folder)
        # All is read now, so that no agent can plant a hypothesis or a result.
        proposals = {proposal.question: proposal for proposal in self._ledger.proposals()}
        for dossier in dossiers:
            question = question_of(dossier.paper or dossier.name, agent, count)
            if question in proposals:
                self._open(dossier, proposals[question])

    def report(self, seed: int | None) -> Report:
        """`seed` stands in for the secret one."""
        is_finished = False
        try:
            if any(map(_is_untouched, self._dossiers)):
                # An agent could plant trials, so what is owed on an earlier seed comes first.
                self._programme.run(self._leads(), more_seeds=False)
                self._forget_trials()
                self._call_the_agent()
            self._draw(seed)
            self._programme.run(self._leads(), more_seeds=True)
            self._forget_trials()
            is_finished = not any(map(_is_untouched, self._dossiers))
        except OutOfTime:
            pass
        report = summary(self._dossiers)
        if not is_finished:
            message = "the time ran out before all the work was done."
            report.warnings.append(Caution(code="out_of_time", message=message))
            report.next_step = "The same command goes on from here."
        return report

    def _leads(self) -> list[Lead]:
        return [lead for dossier in self._dossiers for lead in dossier.leads or ()]

    def _open(self, dossier: Dossier, proposal: Proposal) -> None:
        dossier.leads = []
        if proposal.refusal is not None:
            reason = f"The agent found no idea to test: {proposal.refusal}"
            dossier.omission = Omission(reason=reason, failed=False)
        for hypothesis in map(parse_hypothesis, proposal.hypotheses):
            dossier.leads.append(lead := Lead(hypothesis, self._ledger.attempts(hypothesis.name)))
            for attempt in lead.earlier:
                if attempt.question == self._question(lead) and attempt.state in _STANDING:
                    lead.attempt, lead.stored = attempt, attempt.studies()
                    lead.earlier = lead.earlier[: lead.earlier.index(attempt)]
                    break

    def _question(self, lead: Lead) -> str:
        return digest([lead.hypothesis.markdown(), self._agent.words])

    def _call_the_agent(self) -> None:
        for number, dossier in enumerate(self._dossiers, 1):
            if _is_untouched(dossier) and self._has_time():
                self._meter.note(f"{printable(dossier.name)} ({number} of {len(self._dossiers)})")
                if dossier.leads is None:
                    self._propose(dossier)
                for lead in dossier.leads or ():
                    if not lead.attempt and self._has_time():
                        self._implement(lead)

    def _has_time(self) -> bool:
        return not self._programme.deadline.has_passed(_AGENTS_SHARE)

    def _propose(self, dossier: Dossier) -> None:
        omission = Omission(reason="", failed=False)
        with surviving(omission, self._meter):
            try:
                paper = replace(dossier.paper or read_paper(dossier.name), name=dossier.name)
            except HoldsupError as error:
                raise HoldsupError(error) from None  # the network's fault, and not the disk's
            self._open(dossier, draw_hypotheses(self._agent, paper, self._count, self._store))
        if omission.failed:
            dossier.omission = omission

    def _implement(self, lead: Lead) -> None:
        self._meter.note(printable(lead.hypothesis.title))
        omission = Omission(idea=lead.hypothesis.name, reason="", failed=False)
        with surviving(omission, self._meter):
            testbed = self._programme.first_testbed(lead)
            attempt = self._ledger.new_attempt(
                lead.hypothesis, self._question(lead), self._agent.words
            )
            candidate = self._programme.candidate(lead, testbed, attempt)
            with failing(attempt), written(candidate, self._agent):
                attempt.state, lead.attempt = "frozen", attempt
                attempt.save()
        if omission.failed:
            lead.omissions[None] = omission

    def _draw(self, given: int | None) -> None:
        attempts = [lead.attempt for lead in self._leads() if lead.attempt]
        if frozen := [attempt for attempt in attempts if attempt.seed is None]:
            seed = self._programme.judge.secret_seed() if given is None else given
            shutil.rmtree(self._ledger.trials(seed), ignore_errors=True)
            for attempt in frozen:
                if given is not None:
                    attempt.warnings.append(Caution(code="seed_given", message=_SEED_GIVEN))
                attempt.seed, attempt.state = seed, "judging"
                attempt.save()

    def _forget_trials(self) -> None:
        for lead in self._leads():
            if lead.attempt and lead.attempt.seed is not None:
                shutil.rmtree(self._ledger.trials(lead.attempt.seed), ignore_errors=True)


def _is_untouched(dossier: Dossier) -> bool:
    """Whether the agent has yet to be asked for its hypotheses, or for the code of one."""
    if dossier.leads is None:
        return not dossier.omission
    return any(not lead.attempt and not lead.omissions for lead in dossier.leads)
