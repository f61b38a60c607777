"""Holding a task at a known point until the test lets it go."""

# For a script or job file. `gate(folder)` says that it was reached, then waits to be opened.
GATE_SOURCE = """
import os, time

def gate(folder):
    open(os.path.join(folder, "reached"), "w").close()
    while not os.path.exists(os.path.join(folder, "open")):
        time.sleep(0.01)
"""


class Gate:
    def __init__(self, folder):
        self.folder = folder
        namespace = {"__name__": "__main__"}
        exec(GATE_SOURCE, namespace)
        gate, path = namespace["gate"], str(folder)
        self.wait = lambda: gate(path)  # travels by value, unlike a method of this class

    def reached(self):
        return (self.folder / "reached").exists()

    def open(self):
        (self.folder / "open").touch()
