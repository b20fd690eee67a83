"""A deployment as a whole: its topics, groups and ACLs, what it has published, and its progress."""
