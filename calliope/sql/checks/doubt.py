from dataclasses import dataclass

from sqlglot import exp


@dataclass(frozen=True)
class Doubt:
    """A way in which a query could run and be wrong. Its sentences are for someone who reads no SQL."""

    code: str
    risk: str  # the warning, if it cannot be settled. It also tells this doubt from others of its code
    counter: exp.Expr | None = None  # the whole query, without the risk
    change: str = ""  # how the counter reads the question. With no counter: a fact to tell, in place of a warning
    as_written: str = ""  # how the query itself reads it, where that makes sense too
    reorders: bool = False  # the same rows in another order are a different result
    advice: str | None = None  # for the model, where a second try could do better. That is tried before a counter
    # Right queries often raise it. So it is no warning, and its counter is taken only if the model picks that.
    is_slight: bool = False
    is_a_rule: bool = False  # of the business, and the question gives no reason to depart from it
    ask: str | None = None  # for the user, where the query must not be answered as it is
    declines: bool = False  # `ask` then says why the data cannot answer
