#!/usr/bin/env bash
# Install the committed tree into clean environments outside the checkout, and use it there.
#
#   scripts/check-installs.sh wheel sdist git   each way of installing, with $PYTHON
#   scripts/check-installs.sh oldest            the tests, on the oldest declared dependencies
#   scripts/check-installs.sh tests             the tests, on the newest
set -euo pipefail
python=${PYTHON:-python3}
repository=$(git -C "$(dirname "$0")" rev-parse --show-toplevel)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

git clone --quiet "$repository" source
"$python" -m venv builder
builder/bin/pip install --quiet build
builder/bin/python -m build --outdir dist source >/dev/null  # The wheel is built from the sdist.
wheel=$(echo dist/*.whl)

for way in "$@"; do
    "$python" -m venv "$way"
    pip="$way/bin/pip install --quiet"
    case $way in
    wheel) $pip "$wheel" ;;
    sdist) $pip dist/*.tar.gz ;;
    git) $pip "git+file://$repository" ;;
    tests) $pip "${wheel}[test]" ;;
    oldest)
        grep -oE '"[A-Za-z0-9-]+(\[[a-z,]+\])?>=[0-9.]+"' source/pyproject.toml |
            sed -E 's/"//g; s/\[.*\]//; s/>=/==/' | grep -viE '^(setuptools|cython)=' >floors.txt
        $pip --constraint floors.txt "${wheel}[test]"
        ;;
    *) echo "unknown way: $way" >&2 && exit 2 ;;
    esac
    "$way/bin/helpful" demo >/dev/null
    "$way/bin/python" -c "import helpful; helpful.datasets.make_reviews().to_csv('in.csv', index=False)"
    "$way/bin/helpful" rank in.csv -o ranked.csv | tail -n 1
    if [[ $way == oldest || $way == tests ]]; then
        rm -rf source/helpful
        ln -s "$(echo "$work/$way"/lib/*/site-packages/helpful)" source/helpful
        (cd source && "../$way/bin/pytest" -q -n 2)
    fi
    echo "$way: works on $("$way/bin/python" --version)"
done
