#!/bin/sh
# Runs Python in .venv, after making that environment and installing this checkout into it.
#
#     scripts/python.sh -m jaxinterp
#     scripts/python.sh -m pytest -n auto
#     EXTRAS=examples scripts/python.sh examples/tensorf.py
#
# $PYTHON (default python3) makes the environment, and $VENV names another folder for it.
set -eu
root=$(cd "$(dirname "$0")/.." && pwd)
venv=${VENV:-$root/.venv}
extras=${EXTRAS:-test}
[ -x "$venv/bin/python" ] || "${PYTHON:-python3}" -m venv "$venv"

# Python files are read from the checkout, so only what the build reads calls for a new install.
stamp=$venv/jaxinterp-$extras.installed
if [ ! -e "$stamp" ] || [ -n "$(cd "$root" && find kernels/cpu CMakeLists.txt pyproject.toml setup.py -newer "$stamp")" ]; then
  echo "Installing jaxinterp[$extras] into $venv. Compiling the kernels takes a minute or two." >&2
  "$venv/bin/python" -m pip install --quiet --editable "$root[$extras]"
  touch "$stamp"
fi
exec "$venv/bin/python" "$@"
