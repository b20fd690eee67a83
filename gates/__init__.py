"""The five judgements, as pure functions of a record, its rows and the time."""
