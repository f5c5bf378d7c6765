"""The doctor: what is missing or wrong in what agents send, and the change that would fix it."""
