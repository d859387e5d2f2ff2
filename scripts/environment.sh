# Sourced by the other scripts. It goes to the repository's root and defines `ensure_environment` and `CORE_TESTS`.
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# Many tests start Python anew, and each start would otherwise compile the whole package.
unset PYTHONDONTWRITEBYTECODE

# The tests that are repeated on the newest NumPy and the newest Python.
CORE_TESTS=(
    tests/{model,spaces,support} tests/rl/test_{losses,normalizers,returns}.py tests/rl/replay/test_{buffer,scaling}.py tests/training/collect/test_stepping.py
    tests/training/test_loop.py::test_rows_reach_the_table_tensorboard_and_the_hook tests/training/test_health.py
    tests/training/test_evaluation.py::test_evaluation_repeats_and_writes_nothing
)

find_python() {
    for candidate in ${PYTHON:+"$PYTHON"} python3.11 python3 python; do
        if "$candidate" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            echo "$candidate"
            return
        fi
    done
    echo "basic-model needs Python 3.11 or newer. Install it, or set PYTHON to its path." >&2
    return 1
}

# ensure_environment FOLDER PIP_ARGUMENT...: make the virtual environment, and install into it unless that is done.
ensure_environment() {
    local folder=$1 python stamp
    shift
    if ! "$folder/bin/python" -m pip --version >/dev/null 2>&1; then
        python=$(find_python)
        "$python" -m venv --clear "$folder"
    fi
    stamp="$folder/.installed-$({ echo "$PWD $*"; cat pyproject.toml setup.py; } | cksum | cut -d' ' -f1)"
    if [ ! -e "$stamp" ]; then
        echo "Installing into $folder: $*" >&2
        "$folder/bin/python" -m pip install --quiet --disable-pip-version-check "$@"
        touch "$stamp"
    fi
}
