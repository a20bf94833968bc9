"""Reading the transcripts of agents, and finding the excerpts that may be worth a memory."""
