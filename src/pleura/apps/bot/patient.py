"""The scans that a user has said are one patient's, and their pooled answer."""

from dataclasses import dataclass, field
from datetime import datetime

from pleura.apps.bot.case import Case
from pleura.apps.bot.replies import closing_lines, headline, paragraphs, result_lines
from pleura.apps.bot.wording import Words
from pleura.models.model import Model


@dataclass(eq=False)
class Patient:
    """The scans between /patient and /done.

    The user may forget /done, and a slow upload may arrive after the next /patient. So nothing is
    pooled until the user has seen the list of scans and confirmed it.
    """

    message: int
    heard: datetime
    """When the user last wrote, by Telegram's clock, which runs on while the bot is offline."""
    deadline: float
    cases: list[Case] = field(default_factory=list)
    count: int = 0

    def add(self, case: Case) -> None:
        """Give a scan the next number. One that then gets no answer still counts, as missing."""
        self.count += 1
        case.number = self.count
        self.cases.append(case)

    def question(self, words: Words) -> str:
        """Ask whether the scans are of one patient."""
        return "\n".join([words.patient["confirm"], *(_line(case, words) for case in self.cases)])

    def pooled_text(self, model: Model, words: Words) -> str:
        """The pooled answer, and the scans that it rests on. A file that came twice counts once."""
        said, last = words.patient, {case.digest: case for case in self.cases if case.digest}
        counted = [case for case in self.cases if last.get(case.digest, case) is case]
        pooled = model.pool([case.prediction for case in counted])
        used, left = [], []
        for case in self.cases:
            if case not in counted:
                why = said["repeated"].format(number=last[case.digest].number)
                left.append(f"{_line(case, words)}: {why}")
            elif case.prediction.prediction is None:
                left.append(f"{_line(case, words)}: {said['unanswered']}")
            else:
                used.append(f"{_line(case, words)}: {headline(model, case.prediction, words)}")
        first, *result = result_lines(model, pooled, words)
        if pooled.prediction is None:
            return paragraphs([said["no_result"], *result], closing_lines(model, words))
        return paragraphs(
            [said["headline"].format(headline=first), *result],
            [said["rests_on"], *used],
            [said["left_out"], *left] if left else [],
            closing_lines(model, words),
        )


def _line(case: Case, words: Words) -> str:
    return f"{case.number}. {case.name(words)}"
