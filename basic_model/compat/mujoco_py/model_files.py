"""Loads the XML models of MuJoCo 2.0 and before, some of whose options are gone."""

from pathlib import Path
from xml.etree import ElementTree

import mujoco
import numpy as np

from basic_model.compat.lookalike import unsupported

_ORIENTATIONS = {"axisangle", "euler", "quat", "xyaxes", "zaxis"}


def load_model_from_path(path: str) -> mujoco.MjModel:
    # The file's includes and meshes are still read from beside it.
    return mujoco.MjModel.from_xml_path(path, {path: _up_to_date(Path(path).read_bytes())})


def load_model_from_xml(xml_str: str) -> mujoco.MjModel:
    return mujoco.MjModel.from_xml_string(_up_to_date(xml_str.encode()).decode())


def _up_to_date(text: bytes) -> bytes:
    """Rewrite a model's XML without the options that MuJoCo has dropped."""
    try:
        root = ElementTree.fromstring(text)
    except ElementTree.ParseError:
        # MuJoCo's parser takes more, such as a licence before the XML declaration, and reports the rest itself.
        return text
    for option in root.iter("option"):
        # That was the rate of a remote interface.
        option.attrib.pop("apirate", None)
        _choose_collisions(root, option.attrib.pop("collision", "all"))
    for compiler in root.iter("compiler"):
        if compiler.attrib.pop("coordinate", "local") == "global":
            for world in root.iter("worldbody"):
                _make_local(world, np.zeros(3))
    return ElementTree.tostring(root)


def _choose_collisions(root: ElementTree.Element, which: str) -> None:
    """Keep only the listed pairs if `which` is "predefined", and only the others if it is "dynamic"."""
    if which == "predefined":
        for geom in root.iter("geom"):
            geom.attrib.update(contype="0", conaffinity="0")
    if which == "dynamic":
        for contacts in root.iter("contact"):
            contacts[:] = [element for element in contacts if element.tag != "pair"]


def _make_local(body: ElementTree.Element, origin: np.ndarray) -> None:
    """Turn the positions inside `body` from the world's frame into its own, which is at `origin`."""
    for element in body:
        if element.tag == "body":
            if "pos" not in element.attrib or _ORIENTATIONS & element.attrib.keys():
                raise NotImplementedError(unsupported("In global coordinates, a body that is turned or has no `pos`"))
            _make_local(element, _points(element.attrib["pos"])[0])
        if element.tag != "freejoint" and "fromto" not in element.attrib:
            element.attrib.setdefault("pos", "0 0 0")
        for name in {"pos", "fromto"} & element.attrib.keys():
            local = _points(element.attrib[name]) - origin
            element.set(name, " ".join(map(str, local.flat)))


def _points(text: str) -> np.ndarray:
    """Read the points in an attribute, as rows of three numbers.

    Gym's own models have positions such as "0.13/2 0 0.1". MuJoCo stopped at the slash, and left the rest at 0.
    """
    numbers = [float(word) for word in text.partition("/")[0].split()]
    padding = [0.0] * (-len(numbers) % 3)
    return np.reshape(numbers + padding, (-1, 3))
