"""The guide, prompts and tool schemas that the model reads."""
