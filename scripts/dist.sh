#!/usr/bin/env bash
# dist.sh BUILD NAME GENERATED...: writes BUILD/NAME.tar.gz, of the files that git tracks and those from flex and bison.
set -euo pipefail
build=$1 name=$2
shift 2
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
mkdir "$stage/$name"

git ls-files -z | xargs -0 cp -P --parents -t "$stage/$name"
(cd "$build" && cp --parents -t "$stage/$name" "$@")
git ls-files -z '*.[ly]' | xargs -0 sha256sum >"$stage/$name/generated/SHA256SUMS"
tar -C "$stage" --sort=name --owner=0 --group=0 --numeric-owner --mode=go=u-w --mtime="@$(git log -1 --format=%ct)" \
    -czf "$build/$name.tar.gz" "$name"
echo "Wrote $build/$name.tar.gz"
