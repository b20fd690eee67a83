"""Commands on what has been judged: reviews, effects, budgets, traces, replays and the audit."""
