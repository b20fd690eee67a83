"""What things look like: submissions, outcomes, contracts, policies and settings."""
