"""The package list. It is here because `configs/` ships under another name, `basic_model.configs`."""

from setuptools import find_packages, setup

setup(
    packages=[*find_packages(include=["basic_model*", "utility*"]), "basic_model.configs"],
    package_dir={"basic_model": "basic_model", "utility": "utility", "basic_model.configs": "configs"},
    package_data={"basic_model": ["py.typed"], "utility": ["py.typed"], "basic_model.configs": ["*.yaml"]},
)
