"""Where aiomr keeps a user's tokens and the state of their clusters."""

import os


def home() -> str:
    if chosen := os.environ.get("AIOMR_HOME"):
        return os.path.abspath(os.path.expanduser(chosen))
    import platformdirs

    return platformdirs.user_state_dir("aiomr")


def private_folder(*names: str) -> str:
    """A folder under `home` that only its owner can enter."""
    path = os.path.join(home(), *names)
    os.makedirs(path, mode=0o700, exist_ok=True)
    return path


def write_private(path: str, text: str) -> None:
    """Replace a file, whole, with one that only its owner can read."""
    staged = f"{path}.{os.getpid()}"
    with open(staged, "w", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(text)
    os.replace(staged, path)
