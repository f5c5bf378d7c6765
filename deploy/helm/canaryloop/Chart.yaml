apiVersion: v2
name: canaryloop
description: Online feedback and canary monitoring for LLM agents
type: application
version: 0.1.0
appVersion: "0.1.0"
