"""A user's file gets the modules of its own folder, or is refused."""

import importlib
import shutil
import sys

import pytest

from basic_model import InputError, resume, train
from basic_model.configuration import user_code
from basic_model.configuration.config import read_config
from basic_model.configuration.local_modules import imported_by
from tests.helpers.files import write
from tests.helpers.runs import config

pytestmark = pytest.mark.usefixtures("in_a_project")

PLAIN = {"paying.py": "from pay_rules import REWARD\ndef pay(): return REWARD"}
LAZY = {"paying.py": "def pay():\n    import pay_rules\n    return pay_rules.REWARD"}
RELATIVE = {"paying.py": "from .pay_scale import REWARD\ndef pay(): return REWARD"}
RULES = {"pay_rules.py": "import pay_scale\nREWARD = pay_scale.REWARD"}


def project(folder, reward, files=PLAIN):
    write(folder, {**RULES, "pay_scale.py": f"REWARD = {reward}", **files})
    return f"{folder}/paying.py:pay"


def loaded(reference):
    """As each of the public functions starts."""
    user_code.forget_edited_files(read_config({"env": {"name": reference}}).data)
    return user_code.load(reference, "env.name")


def test_a_run_takes_the_named_copy_over_the_current_folder_and_tells_of_an_edit(tmp_path, monkeypatch):
    env = "from pay_rules import REWARD\nfrom tests.helpers.envs import Counting\n"
    env += "def pay(): return Counting([1], reward=REWARD)"
    project(tmp_path / "v1", 1)
    monkeypatch.chdir(tmp_path / "v1")
    name = project(tmp_path / "v2", 200, {"paying.py": env})
    run = train(config(env_settings={"name": name}, steps=32), run_dir=tmp_path / "run")
    assert run.mean_return == 200
    (tmp_path / "v2" / "pay_scale.py").write_text("REWARD = -33")
    with pytest.warns(UserWarning, match="pay_scale.py has changed"):
        resume(run.run_dir)


@pytest.mark.parametrize("files", [PLAIN, LAZY])
def test_a_second_copy_whose_modules_differ_is_refused_each_time_and_the_first_goes_on(files, tmp_path):
    first, second = project(tmp_path / "v1", 1, files), project(tmp_path / "v2", 200, files)
    assert loaded(first)() == 1
    for _ in range(2):
        with pytest.raises(InputError, match=r"`import pay_scale` would give .*v2/paying.py the module .*v1/pay_"):
            loaded(second)
    assert loaded(first)() == 1


def test_a_name_that_was_lost_to_another_folder_before_its_import_is_noticed(tmp_path):
    first, second = project(tmp_path / "v1", 1, LAZY), project(tmp_path / "v2", 200, LAZY)
    loaded(first)
    assert loaded(second)() == 200
    with pytest.raises(InputError, match="would give"):
        loaded(first)


def test_one_that_the_programs_own_path_hides_is_refused_before_it_runs(tmp_path):
    project(tmp_path / "v1", 1)
    sys.path.insert(0, str(tmp_path / "v1"))
    with pytest.raises(InputError, match="would give"):
        loaded(project(tmp_path / "v2", 200))
    assert "pay_scale" not in sys.modules


def test_a_copied_or_moved_project_may_share_modules_that_are_the_same(tmp_path):
    loaded(project(tmp_path / "v1", 1))
    doubling = {"paying.py": PLAIN["paying.py"] + " * 2"}
    assert loaded(project(tmp_path / "copy", 1, doubling))() == 2
    shutil.move(tmp_path / "v1", tmp_path / "moved")
    assert loaded(f"{tmp_path}/moved/paying.py:pay")() == 1


def test_a_module_that_reads_its_own_place_is_not_shared(tmp_path):
    assert "v1" in loaded(project(tmp_path / "v1", "__file__"))()
    with pytest.raises(InputError, match="would give"):
        loaded(project(tmp_path / "v2", "__file__"))


@pytest.mark.parametrize("package", [{}, {"__init__.py": ""}, {"__init__.py": "from .paying import pay"}])
def test_each_copy_gets_its_own_by_relative_imports(package, tmp_path):
    references = [project(tmp_path / f"v{reward}" / "lab", reward, RELATIVE | package) for reward in (1, 2)]
    assert [loaded(reference)() for reference in references] == [1, 2]


def test_a_folder_does_not_hide_what_it_never_imports(tmp_path):
    for reward in 1, 200:
        loaded(project(tmp_path / f"v{reward}", reward, {"paying.py": "def pay(): ..."}))
    assert importlib.import_module("pay_rules").REWARD == 1


def test_an_edit_reaches_every_file_that_imports_the_module(tmp_path):
    first = project(tmp_path, 1, {**PLAIN, "other.py": PLAIN["paying.py"]})
    references = [first, first.replace("paying.py", "other.py")]
    assert [loaded(reference)() for reference in references] == [1, 1]
    (tmp_path / "pay_scale.py").write_text("REWARD = 7")
    assert [loaded(reference)() for reference in references] == [7, 7]


def test_they_are_found_through_packages_and_circles(tmp_path):
    files = {"a/__init__.py": "", "a/env.py": "from . import b\nimport os", "a/b.py": "from .c import x\nimport d"}
    write(tmp_path, {**files, "a/c.py": "from a import env", "d.py": "def broken(", "unused.py": ""})
    assert imported_by(tmp_path / "a" / "env.py").keys() == {"a", "a.b", "a.c", "d"}


def test_an_edit_of_the_file_alone_keeps_its_modules(tmp_path):
    reference = project(tmp_path, 1)
    loaded(reference)
    rules = sys.modules["pay_rules"]
    write(tmp_path, {"paying.py": PLAIN["paying.py"] + " * 2"})
    assert loaded(reference)() == 2
    assert sys.modules["pay_rules"] is rules
