"""Pictures of banks, responses and matches."""
