"""Every kind of work under every kind of fault, with real processes. `scripts/soak` runs it."""
