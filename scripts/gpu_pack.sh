#!/usr/bin/env bash
# gpu_pack.sh BUILD PROGRAM...: writes BUILD/gpu-check.tar.gz, which holds all that `make gpu-check` needs but CUDA.
set -euo pipefail
build=$1
shift
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
packed=$stage/build/packed
mkdir -p "$packed"/{bin,lib,python,numeric}

cp -r Makefile docs scripts tests examples "$stage"
for program; do
    install -D "$program" "$stage/build/${program#"$build"/}"
    strip --strip-debug "$stage/build/${program#"$build"/}"
done
ldd "$@" | awk '/libjansson|libcmocka|libz\./ { print $3 }' | sort -u | xargs cp -L -t "$packed/lib"

module_folder() { python3 -c "import $1; print($1.__path__[0])"; }
cp -r "$(module_folder lit)" "$(module_folder filecheck)" "$packed/python"
printf '#!/bin/sh\nexec python3 -c "import sys; from filecheck.main import main; sys.exit(main())" "$@"\n' \
    >"$packed/bin/filecheck"
chmod +x "$packed/bin/filecheck"
# These hold machine code for one version of Python, and serve only where the other machine has none of its own.
cp -r "$(module_folder numpy)"{,.libs} "$(module_folder ml_dtypes)" "$packed/numeric"

chmod 755 "$stage"
tar -czf "$build/gpu-check.tar.gz" -C "$stage" --exclude=__pycache__ --exclude='*/numeric/*/tests' .
echo "Wrote $build/gpu-check.tar.gz ($(du -m "$build/gpu-check.tar.gz" | cut -f1) MB)." \
    "On the GPU machine: tar -xzf gpu-check.tar.gz && make gpu-check"
