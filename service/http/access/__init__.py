"""Decides who may call which route: credentials, each route's access rule, and the checks that enforce the rule."""
