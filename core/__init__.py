"""Online feedback and canary monitoring for LLM agents."""
