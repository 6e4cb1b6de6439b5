"""What sources, fidelities, known errors and censored results gain. See docs/knowledge.md."""
