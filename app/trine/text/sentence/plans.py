"""Plans let a sentence's logic read top to bottom while many sentences share each batch.

A plan is a generator: it yields what it needs decoded, and is sent the results.
"""

from collections.abc import Generator, Iterable
from itertools import islice

from trine.text.search import Hypothesis, Sentence

type Plan[Value] = Generator[list[Sentence], list[Hypothesis], Value]


def together[Value](plans: Iterable[Plan[Value]]) -> Plan[list[Value]]:
    """Advance all plans in step, with one batch for each round."""
    waiting, values = dict(enumerate(plans)), dict[int, Value]()
    answers: dict[int, list[Hypothesis]] = {}
    while True:
        asked = {}
        for index, plan in waiting.items():
            try:
                asked[index] = plan.send(answers[index]) if index in answers else next(plan)
            except StopIteration as stop:
                values[index] = stop.value
        if not asked:
            return [values[index] for index in range(len(values))]
        results = iter((yield [sentence for each in asked.values() for sentence in each]))
        waiting = {index: waiting[index] for index in asked}
        answers = {index: list(islice(results, len(each))) for index, each in asked.items()}
