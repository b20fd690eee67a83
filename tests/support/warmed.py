"""Importing this fills the caches that every forked worker would otherwise fill for itself."""

import gc

from fivegate import Project

from support.maintenance import EXAMPLE, drafted

with Project.load(EXAMPLE) as project:
    project.check(drafted("warming"))
# Or a fork's first collection would copy every page.
gc.freeze()
