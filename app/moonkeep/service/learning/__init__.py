"""`moonkeep learn`: turning excerpts of past transcripts into suggestions."""
