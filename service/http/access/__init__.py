"""Who may do what: tokens, sign-in, and the checks that every request passes first."""
