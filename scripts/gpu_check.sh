#!/usr/bin/env bash
# gpu_check.sh BUILD TEST...: runs the tests on a real GPU. It builds nothing and installs nothing.
set -euo pipefail
build=$(realpath -m "$1")
shift
fail() { echo "gpu-check: error: $*" >&2 && exit 1; }
has_modules() { python3 -c "import $1" 2>/dev/null; }

[[ -x $build/bin/hlorun ]] || fail "there is no $build/bin/hlorun; run 'make gpu-pack' here or on another machine first"
if [[ -d $build/packed ]]; then
    export PATH=$build/packed/bin:$PATH
    export LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$build/packed/lib
    export PYTHONPATH=$build/packed/python${PYTHONPATH:+:$PYTHONPATH}
    has_modules "numpy, ml_dtypes" || PYTHONPATH=$PYTHONPATH:$build/packed/numeric
fi

example=("$build/bin/hlorun" --platform=cuda examples/mlp/model.hlo)
"${example[@]}" >/dev/null || fail "the example does not run on a GPU here; 'make test' needs none"
has_modules "lit, filecheck, numpy, ml_dtypes" || fail "python3 needs lit, filecheck, numpy and ml_dtypes"

# Reports go to files, where neither a test's pipe nor its `not` can hide them.
logs=$(mktemp -d)
trap 'rm -rf "$logs"' EXIT
wrapper=
if sanitizer=$(PATH=${CUDA_HOME:-/usr/local/cuda}/bin:$PATH command -v compute-sanitizer); then
    wrapper=$logs/sanitize
    printf '#!/bin/bash\nexec %q --require-cuda-init no --report-api-errors no --log-file %q/$$.log "$@"\n' \
        "$sanitizer" "$logs" >"$wrapper"
    chmod +x "$wrapper"
    "$wrapper" "${example[@]}" >"$logs/probe" 2>&1 || true
    if grep -rqs "Device not supported" "$logs"; then
        echo "gpu-check: compute-sanitizer does not support this device, so the tests run without it"
        wrapper=
        rm "$logs"/*
    fi
else
    echo "gpu-check: there is no compute-sanitizer, so the tests run without it"
fi

status=0
python3 scripts/run_tests.py --max-time=540 --param=build="$build" --param=platform=cuda \
    --param=wrapper="$wrapper" "$@" || status=1
if grep -rlsZ "ERROR SUMMARY: [1-9]" "$logs" | xargs -0r head -n 40 | grep .; then
    fail "compute-sanitizer found the errors above"
fi
exit $status
