"""What a study is to compare: its config, its flags, and a proposal for a user's data."""
