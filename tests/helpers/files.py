"""Writing a user's files, and editing those of a run."""

from utility.yaml_op import load_args, save_args


def write(folder, files):
    """`files` has the text for each path below `folder`."""
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def edit(run, key, value):
    """Set a key such as `env.name` in the run's stored config."""
    stored, (section, name) = load_args(run / "config.yaml"), key.split(".")
    stored[section][name] = value
    save_args(stored, filename=run / "config.yaml")
