"""The user's own Python files, sent along to workers that may have no disk in common with the learner."""

import sys
import sysconfig
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from basic_model.configuration import user_code


@dataclass
class CodeBundle:
    sections: dict[str, Any]
    files: dict[Path, bytes]
    import_roots: list[Path]

    @classmethod
    def of(cls, sections: dict[str, Any]) -> "CodeBundle":
        """The files that the config names, and those beside them that have been imported."""
        named = list(user_code.referenced_files(sections).values())
        entries = [Path(entry).resolve() for entry in sys.path if not _is_installed(Path(entry).resolve())]
        roots = [root for root in entries if root == Path.cwd() or any(path.is_relative_to(root) for path in named)]
        loaded = [
            Path(file).resolve()
            for name, module in list(sys.modules.items())
            if type(module) is ModuleType and name.partition(".")[0] not in ("basic_model", "utility", "__main__")
            if isinstance(file := vars(module).get("__file__"), str) and file.endswith(".py")
        ]
        own = [path for path in loaded if not _is_installed(path) and any(path.is_relative_to(root) for root in roots)]
        return cls(sections, {path: path.read_bytes() for path in [*named, *own] if named and path.is_file()}, roots)

    def unpack(self, folder: Path) -> dict[str, Any]:
        """Write the files under `folder`, and return the config's sections with their references moved there."""

        def moved(path: Path) -> Path:
            return folder.joinpath(*path.parts[1:])

        for path, content in self.files.items():
            moved(path).parent.mkdir(parents=True, exist_ok=True)
            moved(path).write_bytes(content)
        sys.path[:0] = [str(moved(root)) for root in self.import_roots]
        return user_code.with_files_moved(self.sections, moved)


def _is_installed(path: Path) -> bool:
    return "site-packages" in path.parts or path.is_relative_to(sysconfig.get_path("stdlib"))
