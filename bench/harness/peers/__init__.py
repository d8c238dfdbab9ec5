"""The Python peers. Each framework runs in a process of its own."""
