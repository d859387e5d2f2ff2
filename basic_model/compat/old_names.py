"""What Python and the scientific libraries have moved or dropped since 2019. Each is mended when it is imported."""

import contextlib
import functools
import importlib
import sys
from collections.abc import Mapping
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any

from wrapt import register_post_import_hook

from basic_model.compat.lookalike import Moved, load
from basic_model.compat.module_aliases import alias_spec

# For each module, the names that it has lost and where they are, as `Moved` takes them.
MOVED_NAMES = {
    "base64": {"base64": "decodestring=decodebytes encodestring=encodebytes"},
    "collections": {"collections.abc": "*"},
    "configparser": {"configparser": "SafeConfigParser=ConfigParser"},
    "fractions": {"math": "gcd"},
    "inspect": {".dropped.python": "ArgSpec getargspec"},
    "locale": {"locale": "format=format_string"},
    "numpy.lib": {"numpy": "*"},
    "numpy.lib.stride_tricks": {"numpy": "broadcast_arrays broadcast_to"},
    "time": {"time": "clock=perf_counter"},
    "PIL.Image": {"PIL.Image": "ANTIALIAS=LANCZOS CUBIC=BICUBIC LINEAR=BILINEAR"},
    "matplotlib.cm": {"matplotlib.pyplot": "get_cmap"},
    "networkx": {
        "networkx": "OrderedDiGraph=DiGraph OrderedGraph=Graph OrderedMultiDiGraph=MultiDiGraph "
        "OrderedMultiGraph=MultiGraph from_scipy_sparse_matrix=from_scipy_sparse_array"
    },
    "ray.experimental": {".dropped.ray_variables": "tf_utils= TensorFlowVariables"},
    "scipy": {".dropped.scipy_misc": "misc=", "numpy.random": "random= rand randn", "numpy": "*"},
    "scipy.integrate": {"scipy.integrate": "cumtrapz=cumulative_trapezoid simps=simpson trapz=trapezoid"},
    "scipy.linalg": {"numpy": "kron tri tril triu", "scipy.linalg": "pinv2=pinv"},
    "scipy.ndimage": {".dropped.scipy_misc": "imread"},
    "scipy.signal": {"scipy.signal.windows": "hanning=hann *"},
    "skimage.color": {"skimage.color": "grey2rgb=gray2rgb rgb2grey=rgb2gray"},
    "skimage.data": {"skimage.io": "imread"},
    "skimage.measure": {
        "skimage.metrics": "compare_mse=mean_squared_error compare_nrmse=normalized_root_mse "
        "compare_psnr=peak_signal_noise_ratio",
    },
    "sklearn": {"sklearn.model_selection": "cross_validation= grid_search="},
    "sklearn.externals": {"joblib": "joblib=", "six": "six="},
}
MOVED_MODULES = {
    "ray.experimental.tf_utils": f"{__package__}.dropped.ray_variables",
    **{
        f"numpy.lib.{part}": "numpy"
        for part in ("arraypad", "arraysetops", "function_base", "index_tricks", "shape_base", "twodim_base")
    },
    "scipy.misc": f"{__package__}.dropped.scipy_misc",
    **dict.fromkeys(
        [
            f"scipy.sparse.linalg.{part}"
            for part in ("dsolve", "dsolve.linsolve", "eigen", "eigen.arpack", "eigen.arpack.arpack", "isolve")
        ],
        "scipy.sparse.linalg",
    ),
    "sklearn.cross_validation": "sklearn.model_selection",
    "sklearn.externals.joblib": "joblib",
    "sklearn.externals.six": "six",
    "sklearn.grid_search": "sklearn.model_selection",
    **{
        f"tensorflow.python.training.checkpointable{file}": f"tensorflow.python.trackable{file}"
        for file in ("", ".base", ".data_structures")
    },
}
# These give way to a package of the old name, if one is installed.
RENAMED_PACKAGES = {
    "mujoco_py": f"{__package__}.mujoco_py",
    "atari_py": f"{__package__}.dropped.atari_py",
    "pyDOE": "pydoe",
}
# For each module that has changed more than its names, the function that takes it and puts the old behaviour back.
MENDS = {
    "_thread": ".old_numpy.promotion:use_in_bare_threads",
    "ale_py": ".dropped.ale:mend_ale",
    "array": ".dropped.python:mend_array",
    "builtins": ".dropped.python:mend_builtins",
    "cgi": ".dropped.python:mend_cgi",
    "configparser": ".dropped.python:mend_configparser",
    "h5py": ".dropped.data_libraries:mend_h5py",
    "imageio": ".dropped.pictures:mend_imageio",
    "importlib.machinery": ".dropped.python:mend_finders",
    "json": ".dropped.python:mend_json",
    "math": ".dropped.python:mend_math",
    "matplotlib": ".dropped.pictures:mend_matplotlib",
    "matplotlib.pyplot": ".dropped.pictures:mend_pyplot",
    "numpy": ".old_numpy.names:mend_numpy",
    "pandas": ".dropped.data_libraries:mend_pandas",
    "random": ".dropped.python_random:mend_random",
    "scipy.signal": ".dropped.data_libraries:mend_signal",
    "tensorflow.python.ops.script_ops": ".old_numpy.promotion:use_in_py_funcs",
    "threading": ".dropped.python:mend_threading",
    "unittest": ".dropped.python_unittest:mend_unittest",
    "xml.etree.ElementTree": ".dropped.python:mend_element_tree",
    "yaml": ".dropped.data_libraries:mend_yaml",
}


class _MovedModules:
    """Importing an old name gives the very module that has the new one."""

    def __init__(self, new_names: Mapping[str, str]) -> None:
        self._new_names = new_names

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in self._new_names:
            return None
        return alias_spec(name, lambda: importlib.import_module(self._new_names[name]))


def restore() -> None:
    """Make the moved modules importable, and have each library in the tables mended when it is imported."""
    renamed = {old: new for old, new in RENAMED_PACKAGES.items() if not find_spec(old)}
    # This finder comes first, or a moved package's modules would be loaded a second time.
    sys.meta_path.insert(0, _MovedModules(MOVED_MODULES | renamed))
    for name, sources in MOVED_NAMES.items():
        register_post_import_hook(functools.partial(add_moved_names, sources), name)
    for name, mend in MENDS.items():
        register_post_import_hook(functools.partial(_apply, mend), name)


def add_moved_names(sources: Mapping[str, str], module: ModuleType) -> None:
    """Have `module` look in `Moved(sources)` for the names that it lacks."""
    add_names(Moved(sources), module)


def add_names(moved: object, module: ModuleType) -> None:
    """Have `module` look among the attributes of `moved` for the names that it lacks."""
    own_lookup = vars(module).get("__getattr__")

    # Keras asks for some in every call. They stay out of the module, where one might hide a built-in from its code.
    found: dict[str, Any] = {}

    def look_up(name: str) -> Any:
        if name in found:
            return found[name]
        try:
            if own_lookup:
                return own_lookup(name)
            raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}", name=name, obj=module)
        except AttributeError:
            with contextlib.suppress(AttributeError):
                return found.setdefault(name, getattr(moved, name))
            raise

    vars(module)["__getattr__"] = look_up


def _apply(mend: str, module: ModuleType) -> None:
    load(mend)(module)
